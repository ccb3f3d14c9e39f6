"""Channels, the messages that sources deliver, and the posts made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

CHANNEL_ID_OFFSET = 10**12
MAX_POST_CHARS = 40_000
WINDOW = 15
GENERAL_TOPIC = 1  # holds a forum's messages that are in no other

Change = Literal["new", "edited", "deleted"]
PostKey = tuple[int, int]  # channel id and post number, the same in every version


@dataclass(frozen=True, slots=True)
class Channel:
    id: int  # Telegram's marked form, -100…
    title: str
    username: str | None = None
    protected: bool = False  # the channel forbids passing its posts on
    group: bool = False  # members write in it too
    forum: bool = False  # a group with topics

    @property
    def label(self) -> str:
        """How the channel is named in tools and trades. A title is a stranger's text, so it is not used."""
        return f"@{self.username}" if self.username else str(self.id)

    @property
    def name(self) -> str:
        """How it is named to its owner, on one line. It is a stranger's text."""
        return " ".join(self.title.split())[:80] or (self.label if self.username else "Unnamed channel")

    def link(self, number: int) -> str:
        return f"https://t.me/{self.username or f'c/{-self.id - CHANNEL_ID_OFFSET}'}/{number}"


@dataclass(frozen=True, slots=True)
class Author:
    id: int | None = None  # a person's, or a channel's in its marked form
    username: str | None = None
    name: str = ""  # as shown, or a channel post's signature: anyone can choose any
    admin: bool = False  # in a group: an admin, the group itself, or its channel

    @property
    def keys(self) -> list[str]:
        """How `authors` can name them."""
        return [key for key in (self.id and str(self.id), self.username and f"@{self.username}") if key]


@dataclass(frozen=True, slots=True)
class Topic:
    id: int
    title: str


@dataclass(frozen=True, slots=True)
class Message:
    """One Telegram message, as any source saw it. Service messages never become one."""

    number: int
    posted_at: datetime
    text: str = ""
    photo: bytes | None = None  # None with a key: already stored, or not available
    photo_key: str | None = None  # stays the same while the picture does
    album: str | None = None
    reply_to: int | None = None
    edited_at: datetime | None = None  # only orders versions that arrive out of turn
    edit_hidden: bool = False  # the edit time is not the author's: a reaction moves it too
    author: Author | None = field(default=None, compare=False)  # each source tells it differently
    previewed: bool = False  # read off a web page, which spells a text a little differently
    topic: int | None = None


@dataclass(frozen=True, slots=True)
class Post:
    """One version of a post."""

    version_id: int  # rises across all channels in order of arrival
    channel: Channel
    number: int
    version: int
    change: Change
    context: bool  # history or a reply's parent: shown, but wakes nobody and backs nothing
    album: bool
    posted_at: datetime
    seen_at: datetime
    text: str
    images: tuple[str, ...]  # blob ids
    reply_to: int | None
    repost_of: int | None
    author: Author | None = None
    topic: int | None = None

    @property
    def key(self) -> PostKey:
        return self.channel.id, self.number

    @property
    def link(self) -> str:
        return self.channel.link(self.number)

    @property
    def edited(self) -> bool:
        """An album has a version for each of its pictures, and those are no edits."""
        return self.change == "edited" and not (self.album and self.version <= len(self.images))

    @property
    def original_number(self) -> int:
        return self.number if self.repost_of is None else self.repost_of


def thread_of(post: Post, parent_of: Callable[[Post], Post | None]) -> list[Post]:
    """The post, and then those that it replies to. In an album a reply can lead back to itself."""
    thread = {post.number: post}
    while (parent := parent_of(post)) and parent.number not in thread:
        thread[parent.number] = post = parent
    return list(thread.values())


def marked_id(bare_id: int) -> int:
    return -(CHANNEL_ID_OFFSET + bare_id)
