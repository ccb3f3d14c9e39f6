"""An export's messages, whichever format they came in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from feeds.errors import FeedError
from feeds.photos import MAX_PHOTO_BYTES
from feeds.posts import GENERAL_TOPIC, Channel, Message

_LARGEST_ALBUM = 10
_MESSAGE_IDS = range(-(2**31), 2**31)


@dataclass(frozen=True, slots=True)
class Entry:
    message: Message
    picture: str | None  # a path from the export's folder, or Telegram's note on why the file is missing


@dataclass(frozen=True, slots=True)
class Export:
    channel: Channel
    messages: list[Message]  # oldest first
    folder: Path
    pictures: Mapping[int, str]

    def photo(self, message: Message) -> bytes | None:
        """None unless the picture is a file inside the export's folder, and within the size limit."""
        if message.number not in self.pictures:
            return None
        try:
            path = (self.folder / self.pictures[message.number]).resolve(strict=True)
        except (OSError, ValueError, RuntimeError):  # a note in place of a path, or a file left behind
            return None
        if not path.is_relative_to(self.folder) or not path.is_file():
            return None
        try:
            return path.read_bytes() if path.stat().st_size <= MAX_PHOTO_BYTES else None
        except OSError as error:
            raise FeedError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error


def assemble(
    source: Path, folder: Path, channel: Channel, entries: Sequence[Entry], topics: Collection[int] = ()
) -> Export:
    """`topics` are the numbers of the service messages that opened a topic."""
    by_number: dict[int, Entry] = {}
    for entry in entries:
        number = entry.message.number
        if (largest := max(number, entry.message.reply_to or 0, key=abs)) not in _MESSAGE_IDS:
            raise FeedError(f"{source}: {largest} is too large for a message id. Export the chat again.")
        if by_number.setdefault(number, entry) != entry:
            raise FeedError(f"{source} has two different messages with id {number}. Export the chat again.")
    if not by_number:
        raise FeedError(
            f"{source} has no posts of {channel.title!r}. In Telegram Desktop, open the channel and choose "
            "Export chat history, with a date range that has posts."
        )
    pictures = {number: entry.picture for number, entry in by_number.items() if entry.picture is not None}
    messages = [
        replace(entry.message, photo_key=f"export-{number}") if number in pictures else entry.message
        for number, entry in by_number.items()
    ]
    messages.sort(key=lambda message: (message.posted_at, message.number))
    if channel.group:
        channel, messages = replace(channel, forum=bool(topics)), list(_in_topics(messages, topics))
    return Export(channel, list(_with_albums(messages)), folder.resolve(), pictures)


def _in_topics(messages: Sequence[Message], topics: Collection[int]) -> Iterator[Message]:
    """An export writes a message in a topic as a reply to its opening, which may predate the export."""
    found: dict[int, int] = {}
    for message in messages:
        parent = message.reply_to
        topic = found[message.number] = found.get(parent, parent) if parent else GENERAL_TOPIC
        yield replace(message, topic=topic, reply_to=None if parent in topics else parent)


def _with_albums(messages: Sequence[Message]) -> Iterator[Message]:
    """Exports have no album ids. Two captions mean two posts, and joining those would lose a call."""
    runs = groupby(messages, lambda each: (bool(each.photo_key), each.posted_at, each.author, each.topic))
    for (pictured, *_), group in runs:
        run = list(group)
        if pictured and 1 < len(run) <= _LARGEST_ALBUM and sum(bool(each.text) for each in run) <= 1:
            yield from (replace(each, album=f"export-{run[0].number}") for each in run)
        else:
            yield from run
