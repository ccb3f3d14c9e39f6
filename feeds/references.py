"""The ways an owner names a channel, brought to one spelling."""

import re

from feeds.errors import FeedError
from feeds.posts import CHANNEL_ID_OFFSET, marked_id

_FLAGS = re.IGNORECASE | re.ASCII
_HOST = r"(?:https?://)?(?:www\.)?(?:t|telegram)\.me/"
_PRIVATE_LINK = re.compile(_HOST + r"c/(\d{1,13})(?:/.*)?", _FLAGS)
_INVITE = re.compile(_HOST + r"(?:\+|joinchat/)([\w-]+)/?(?:\?.*)?", _FLAGS)
# These paths of t.me are Telegram's own pages.
_NOT_A_NAME = r"(?!(?:joinchat|addlist|addstickers|share|proxy)\b)"
_NAME = re.compile(rf"(?:{_HOST}(?:s/)?|@)?{_NOT_A_NAME}([a-z]\w{{1,31}})(?:[/?].*)?", _FLAGS)
_TOPIC = re.compile(rf"{_HOST}(?:c/\d+|(?!s/|c/)\w+)/(\d{{1,10}})(?:/\d+)?/?(?:\?.*)?", _FLAGS)
_THREAD = re.compile(r"[?&](?:thread|topic)=(\d{1,10})\b", _FLAGS)


def channel_reference(written: str | int) -> str:
    """One of `-100123…`, `@name` in lower case, or `https://t.me/+HASH`."""
    text = str(written).strip().replace("\u2212", "-").replace("\u2013", "-")  # phones restyle a minus
    if re.fullmatch(r"-[0-9]{1,16}", text):
        return text
    if re.fullmatch(r"[0-9]{1,13}", text):
        number = int(text)
        return str(-number if text.startswith("100") and len(text) == 13 else marked_id(number))
    if match := _PRIVATE_LINK.fullmatch(text):
        return str(marked_id(int(match[1])))
    if match := _INVITE.fullmatch(text):
        return f"https://t.me/+{match[1]}"
    if match := _NAME.fullmatch(text):
        return f"@{match[1].lower()}"
    raise FeedError(f"{text[:80]!r} is not a channel. Give its @name, its t.me link or its numeric id.")


def topic_in(written: str | int) -> int | None:
    """The number after the name in a link. It means a topic only if the chat turns out to be a forum."""
    link = _TOPIC.fullmatch(str(written).strip())
    return int((_THREAD.search(link[0]) or link)[1]) if link else None


def topic_link(reference: str, topic: int) -> str:
    chat = reference[1:] if reference.startswith("@") else f"c/{-int(reference) - CHANNEL_ID_OFFSET}"
    return f"https://t.me/{chat}/{topic}"


def followed_reference(written: str | int) -> str:
    """As `channel_reference`, but a link to a topic stays one."""
    reference, topic = channel_reference(written), topic_in(written)
    return topic_link(reference, topic) if topic else reference
