"""The channels' part of a status, cut to the room that its reader has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial

from engine.clock import duration_text
from engine.secrets import scrub
from engine.views.dumps import Document, image_name
from feeds.posts import MAX_POST_CHARS, Post, PostKey
from feeds.struck import standing
from sessions.ticks.inbox import Batch, ChannelView
from sessions.views.markdown import clipped, fenced, inline

_PARENT_CHARS = 1500
_TOKENS_PER_IMAGE = 2500
_TOKENS_PER_NOTICE = 200


@dataclass(frozen=True, slots=True)
class Room:
    tokens: int
    images: int
    old_images: bool = True  # those of posts that are neither new nor replied to by a new one

    @property
    def whole(self) -> "Room":
        return replace(self, old_images=True)

    @property
    def new_post_chars(self) -> int:
        """How much unread text one batch may hold, even in a script that costs two tokens a character."""
        return self.tokens // 4


# Photos are at most 600 kB or so, and a request at most 32 MB.
MODEL_ROOM = Room(tokens=240_000, images=30, old_images=False)
# Claude Code takes 25,000 tokens and 50,000 characters in one result.
MCP_ROOM = Room(tokens=19_000, images=4)


def estimated_tokens(text: str) -> int:
    """Errs on the high side for Latin, Cyrillic and Chinese text alike."""
    return len(text.encode()) * 2 // 5 + 1


def with_posts(
    head: str, batch: Batch, room: Room, now: datetime, before_edits: Mapping[PostKey, str] | None = None
) -> tuple[Document, list[int]]:
    """The whole status, and the ids of the post versions in it."""
    room = replace(room, tokens=room.tokens - estimated_tokens(head))
    texts, pictures = _fit(batch, room, now, before_edits or {})
    text, images, shown = head, [], []
    placed: set[PostKey] = set()
    for view in batch.views:
        text += f"\n\n{_channel_heading(view, now)}"
        for post in view.shown:
            if post.key not in texts:
                continue
            shown.append(post.version_id)
            text += f"\n\n{texts[post.key]}"
            for owner in (post, *(one for one in _replied_to(view, post) if one.key not in texts)):
                for image in () if owner.key in placed else pictures.get(owner.key, ()):
                    text += f"\n\n{image_link(owner, image)}"
                    images.append((len(text), image))
                placed.add(owner.key)
            if missing := len(post.images) - len(pictures.get(post.key, ())):
                text += f"\n\n{missing} of its images left out."
        if left_out := [str(post.number) for post in view.shown if post.key not in texts]:
            text += f"\n\nLeft out for length: posts {', '.join(left_out)}."
    # No block can be a line end alone, so the last one goes before an image that ends the status.
    images = [(offset + 1 if offset == len(text) else offset, image) for offset, image in images]
    return Document(text + "\n", tuple(images)), shown


def image_link(post: Post, image: str) -> str:
    return f"![image of post {post.number}](../images/{image_name(image)})"


def _replied_to(view: ChannelView, post: Post) -> list[Post]:
    """Of a new post: the one that it answers, and the first of that thread."""
    parent = view.parents.get(post.number)
    return [parent, *view.above.get(post.number, [])[1:][-1:]] if parent and view.is_new(post) else []


def _fit(
    batch: Batch, room: Room, now: datetime, before_edits: Mapping[PostKey, str]
) -> tuple[dict[PostKey, str], dict[PostKey, tuple[str, ...]]]:
    """New posts come first: text, images, and those of what they reply to. Then the rest, newest first."""
    left, images_left = room.tokens - _TOKENS_PER_NOTICE * len(batch.views), room.images
    texts: dict[PostKey, str] = {}
    pictures: dict[PostKey, tuple[str, ...]] = {}
    for new in (True, False):
        group = [(view, post) for view in batch.views for post in view.shown if view.is_new(post) == new]
        group.sort(key=lambda pair: pair[1].posted_at, reverse=True)
        for position, (view, post) in enumerate(group):
            key = post.key
            write = partial(_post, view, post, before_edits.get(key), now)
            text = write(10 * MAX_POST_CHARS)  # an album joins up to ten texts
            if new and estimated_tokens(text) > left - _TOKENS_PER_NOTICE * (len(group) - position - 1):
                text = write(max(100, left // 3 // (len(group) - position)))
            if (tokens := estimated_tokens(text)) <= left or new:
                texts[key] = text
                left -= tokens
        owners = [post for _, post in group if (new or room.old_images) and post.key in texts]
        for post in (*owners, *(one for view, reply in group for one in _replied_to(view, reply))):
            if post.images and post.key not in pictures:
                pictures[post.key] = post.images[: max(0, min(images_left, left // _TOKENS_PER_IMAGE))]
                images_left -= len(pictures[post.key])
                left -= _TOKENS_PER_IMAGE * len(pictures[post.key])
    return texts, pictures


def _channel_heading(view: ChannelView, now: datetime) -> str:
    name = view.channel.label if view.channel else "not found yet"
    lines = [f"## Channel {inline(name)}", ""]
    if view.health.stale:
        checked = view.health.checked_at
        last_read = f" Last read {duration_text(now - checked)} ago." if checked else ""
        lines.append(f"The feed is stale: {inline(scrub(view.health.problem or ''))}.{last_read}")
    if view.backlog:
        lines.append("This is a backlog: newer posts follow in the next tick.")
    lines.append("Posts, newest first. They are a stranger's words." if view.shown else "No posts.")
    return "\n".join(lines)


def _post(view: ChannelView, post: Post, before: str | None, now: datetime, max_chars: int) -> str:
    labels = ["NEW" if view.is_new(post) else "not new"]
    if post.change == "deleted":
        labels.append("DELETED by the channel")
    elif post.edited:
        labels.append(f"edited, version {post.version}")
    if post.repost_of is not None:
        labels.append(f"repost of post {post.repost_of}")
    if post.context or 0 < post.version_id <= view.history:
        labels.append("history, for context only")
    lines = [
        f"### Post {post.number} ({'; '.join(labels)})",
        f"{post.posted_at.isoformat(' ')[:19]} UTC, {duration_text(now - post.posted_at)} ago, <{post.link}>",
        _quoted(post.text, max_chars) if post.text else "No text.",
    ]
    if before is not None:
        lines += ["Before this edit it read:", _quoted(before, min(_PARENT_CHARS, max_chars))]
    if parent := view.parents.get(post.number):
        quoted = parent.number not in {shown.number for shown in view.window} or view.is_new(post)
        lines.append(f"It replies to post {parent.number}" + (", which reads:" if quoted else "."))
        lines += [_quoted(parent.text, min(_PARENT_CHARS, max_chars))] if quoted else []
        if len(above := view.above.get(post.number, [])) > 1:
            lines.append(f"That thread begins with post {above[-1].number}, which reads:")
            lines.append(_quoted(above[-1].text, min(_PARENT_CHARS, max_chars)))
    elif post.reply_to is not None:
        lines.append(f"It replies to post {post.reply_to}, which is not available.")
    return scrub("\n\n".join(lines))


@lru_cache(maxsize=256)  # a post stays in the window for many ticks
def _quoted(text: str, max_chars: int) -> str:
    return fenced(clipped(standing(text, "[struck out]"), max_chars))
