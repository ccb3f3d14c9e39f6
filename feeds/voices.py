"""Whose messages count in a group, and in which topics of a forum. In a channel every post counts."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from feeds.errors import FeedError
from feeds.posts import Author, Channel, Message, marked_id

ADMINS = "admins"
_USERNAME = re.compile(r"(?:@|(?:https?://)?t\.me/)([a-z]\w{1,31})/?", re.IGNORECASE | re.ASCII)
_ID = re.compile(r"(user|channel|-)?([0-9]{1,16})", re.IGNORECASE)
_MOST_LISTED = 10


def author_reference(written: str | int) -> str:
    """One of `admins`, `@name` in lower case, a numeric id, or the name that an export shows."""
    text = " ".join(str(written).split())
    if text.lower() in (ADMINS, "admin"):
        return ADMINS
    if match := _USERNAME.fullmatch(text):
        return f"@{match[1].lower()}"
    if match := _ID.fullmatch(text):
        return str(marked_id(int(match[2])) if text[0] in "cC" else int(text.lower().removeprefix("user")))
    return text


def is_shown_name(reference: str) -> bool:
    return not (reference == ADMINS or _USERNAME.fullmatch(reference) or _ID.fullmatch(reference))


def is_among(author: Author | None, authors: Collection[str]) -> bool:
    """Never by the name shown, which any member can copy. `PostStore.heard_by` asks the same in SQL."""
    if author is None:
        return False
    return (author.admin and ADMINS in authors) or any(key in authors for key in author.keys)


@dataclass(frozen=True, slots=True)
class Voices:
    authors: tuple[str, ...] = (ADMINS,)
    # By the reference of each followed chat. None follows the whole of it.
    topics: Mapping[str, tuple[int, ...] | None] = field(default_factory=dict)

    def topics_of(self, references: Collection[str]) -> tuple[int, ...] | None:
        """`references` are all the names of one chat."""
        chosen = [topics for reference, topics in self.topics.items() if reference in references]
        if not chosen or None in chosen:
            return None
        return tuple(sorted({topic for topics in chosen for topic in topics or ()}))


def narrowed(channel: Channel, messages: Sequence[Message], voices: Voices) -> tuple[Channel, list[Message]]:
    """A group's past as a channel, which holds only the messages that count."""
    if not channel.group:
        return channel, list(messages)
    names = {str(channel.id), channel.label.lower()}
    if channel.username is None and not names & voices.topics.keys() and len(voices.topics) == 1:
        names = set(voices.topics)  # an export does not give the group's @name
    topics = voices.topics_of(names)
    if topics and (channel.forum or any(one.topic in topics for one in messages)):
        messages = [
            replace(one, reply_to=None) if one.reply_to == one.topic else one
            for one in messages
            if one.topic in topics
        ]
        if not messages:
            raise FeedError(f"{channel.title!r} has no message in topic {', '.join(map(str, topics))}.")
    authors = {*voices.authors, *_ids_behind_names(messages, voices.authors)}
    kept = [one for one in messages if is_among(one.author, authors) or _has_only_name(one.author, authors)]
    if messages and not kept:
        raise FeedError(
            f"{channel.title!r} is a group, and none of its messages counts. An export tells neither who is "
            "an admin nor anyone's @name. Write those who give the calls under `authors` in an agent.md, "
            f"as they stand on the left here, and give it with --agent:\n{most_active(messages)}"
        )
    return replace(channel, group=False, forum=False), kept


def most_active(messages: Sequence[Message]) -> str:
    authors = {one.author.id or one.author.name: one.author for one in messages if one.author}
    counts = Counter(one.author.id or one.author.name for one in messages if one.author)
    return "\n".join(
        f"  {key!r:.80}  {f'{authors[key].name[:60]!r}, ' if authors[key].id else ''}messages: {count}"
        for key, count in counts.most_common(_MOST_LISTED)
    )


def _has_only_name(author: Author | None, authors: Collection[str]) -> bool:
    """An export as HTML tells nothing else."""
    return author is not None and author.id is None and is_shown_name(author.name) and author.name in authors


def _ids_behind_names(messages: Sequence[Message], authors: Collection[str]) -> list[str]:
    ids: list[str] = []
    for name in authors:
        if is_shown_name(name):
            theirs = [one for one in messages if one.author and one.author.id and one.author.name == name]
            found = {str(one.author.id) for one in theirs if one.author}
            if len(found) > 1:
                raise FeedError(f"Several members are called {name!r}. Write the id:\n{most_active(theirs)}")
            ids += found
    return ids
