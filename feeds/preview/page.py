"""One page of the preview, as posts. A page that is not understood whole is refused whole."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from bs4.element import NavigableString

from feeds.errors import FeedError, NeedsOwner
from feeds.posts import Author, Channel, Message, marked_id
from feeds.struck import STRIKE_TAGS, strike

_M = ".tgme_widget_message"
_LOGIN = "log in with `signaldesk login`, or use an export from Telegram Desktop"
_NUMBER = re.compile(r"/(\d{1,10})(?:\?.*)?$")
_PICTURE = re.compile(r"background-image:\s*url\(['\"]?([^'\")]+)")
# Posts that have no words in any source.
_MEDIA = re.compile(r"tgme_widget_message_(photo|video|roundvideo|document|voice|sticker|poll|location)")
_LINE_TAGS = ("blockquote", "pre", "p", "li", "tr")


class OddPage(FeedError):
    def __init__(self, name: str, flaw: str) -> None:
        super().__init__(
            f"The web preview of @{name} cannot be read: {flaw}. If that lasts, upgrade signaldesk, {_LOGIN}."
        )


@dataclass(frozen=True, slots=True)
class Part:
    number: int
    picture_url: str | None = None
    # A picture's address changes while the picture does not, and only a lone photo shows its id.
    picture_id: str = ""

    @property
    def photo_key(self) -> str | None:
        return f"web:{self.picture_id}" if self.picture_url else None


@dataclass(frozen=True, slots=True)
class Block:
    """A post. An album is one block, with a part for each of its messages."""

    parts: tuple[Part, ...]
    posted_at: datetime
    text: str
    reply_to: int | None
    edited: bool
    signature: str
    readable: bool  # False for a service message, and for a post that only Telegram's apps show

    @property
    def number(self) -> int:
        return self.parts[0].number

    def messages(self, photos: Mapping[int, bytes | None]) -> Iterator[Message]:
        for part in self.parts if self.readable else ():
            yield Message(
                number=part.number,
                posted_at=self.posted_at,
                text=self.text if part.number == self.number else "",
                photo=photos.get(part.number),
                photo_key=part.photo_key,
                album=f"web-{self.number}" if len(self.parts) > 1 else None,
                reply_to=self.reply_to,
                edited_at=self.posted_at if self.edited else None,  # the page does not say when
                author=Author(name=self.signature) if self.signature else None,
                previewed=True,
            )


@dataclass(frozen=True, slots=True)
class Page:
    channel: Channel | None  # only a post tells the channel's id
    blocks: tuple[Block, ...]  # oldest first
    has_older: bool = False
    has_newer: bool = False
    made_at: int = 0  # by the server's clock, in seconds

    @property
    def numbers(self) -> set[int]:
        return {part.number for block in self.blocks for part in block.parts}

    def up_to(self, end: int) -> "Page":
        cut = (replace(one, parts=tuple(p for p in one.parts if p.number < end)) for one in self.blocks)
        return replace(self, blocks=tuple(block for block in cut if block.parts))


def read_page(html: str, name: str) -> Page:
    soup = _soup(html, name)
    history = soup.select_one(".tgme_channel_history")
    if history is None:
        raise why_no_preview(html, name)
    tags = history.select("[data-post]")
    if any(len(history.select(frame)) > len(tags) for frame in (_M, f"{_M}_bubble", f"{_M}_date")):
        raise OddPage(name, "some posts are laid out in an unknown way")
    older, newer = (bool(soup.select_one(f".tme_messages_more[data-{way}]")) for way in ("before", "after"))
    if not tags:
        return Page(None, (), older, newer)
    try:
        blocks = sorted(map(_block, tags), key=lambda block: block.number)
        view = json.loads(base64.urlsafe_b64decode(f"{_one(history, '[data-view]')['data-view']}==="))
        channel_id, made_at = marked_id(abs(int(view["c"])) % 10**12), int(view.get("t", 0))
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise OddPage(name, "a post lacks its number, its time or its channel") from error
    username = str(tags[0]["data-post"]).partition("/")[0]
    username = username if re.fullmatch(r"\w{2,32}", username, re.ASCII) else name
    title = _words(soup, ".tgme_channel_info_header_title") or username
    return Page(Channel(channel_id, title, username), tuple(blocks), older, newer, made_at)


def why_no_preview(html: str, name: str) -> FeedError:
    """Reads the page that Telegram shows in the preview's place."""
    soup = _soup(html, name)
    if not soup.select_one(".tgme_page"):
        return OddPage(name, "the answer is not a page of Telegram's")
    counts = _words(soup, ".tgme_page_extra")
    if "member" in counts:
        return NeedsOwner(f"@{name} is a group, and a group has no web preview. To read it, {_LOGIN}.")
    if "subscriber" in counts or "view posts by" in _words(soup, ".tgme_page"):
        return NeedsOwner(f"@{name} is a channel with no web preview. To read it, {_LOGIN}.")
    if soup.select_one(".tgme_page_title"):
        return NeedsOwner(f"@{name} is a person or a bot, not a channel. Check the spelling.")
    return NeedsOwner(f"Telegram knows no public channel named @{name}. Check the spelling.")


def joined(older: Sequence[Block], newer: Sequence[Block]) -> list[Block]:
    """The posts of two neighbouring pages. The edge of a page can run through an album."""
    if older and newer:
        head, tail = older[-1], newer[0]
        together = head.posted_at == tail.posted_at and head.parts[-1].number + 1 == tail.number
        pictured = head.parts[-1].picture_url and tail.parts[0].picture_url
        if together and pictured and len({head.text, tail.text} - {""}) <= 1:
            whole = replace(head, parts=head.parts + tail.parts, text=head.text or tail.text)
            return [*older[:-1], whole, *newer[1:]]
    return [*older, *newer]


def _soup(html: str, name: str) -> BeautifulSoup:
    if "</html>" not in html[-1000:].lower():
        raise OddPage(name, "the page is cut short")
    try:
        return BeautifulSoup(html, "html.parser")
    except ParserRejectedMarkup as error:
        raise OddPage(name, "the page is damaged") from error


def _block(tag: Tag) -> Block:
    address = str(tag["data-post"])
    number = int(address.rpartition("/")[2])
    posted_at = datetime.fromisoformat(str(_one(tag, f"{_M}_date time")["datetime"]))
    if posted_at.tzinfo is None or not 0 < number < 2**31:
        raise ValueError(address)
    reply_to = None
    for reply in tag.select(f"{_M}_reply"):
        in_this_channel = f"/{address.rpartition('/')[0]}/".lower() in str(reply.get("href")).lower()
        reply_to = _number(reply) if in_this_channel else None
    signature = _words(tag, f"{_M}_from_author")
    # None of these is the post's own words or picture, and a signature may itself read "edited".
    for aside in tag.select(f"{_M}_reply, {_M}_link_preview, {_M}_from_author, {_M}_user"):
        aside.extract()
    bodies = [
        body for body in tag.select(".js-message_text") if not body.find_parent(class_="js-message_text")
    ]
    text = "\n".join(filter(None, map(_text, bodies)))
    shown = bool(text or tag.find(class_=_MEDIA))
    return Block(
        parts=_parts(tag, number),
        posted_at=posted_at.astimezone(UTC),
        text=text,
        reply_to=reply_to,
        edited="edited" in _words(tag, f"{_M}_meta"),
        signature=signature,
        readable=shown and "service_message" not in tag.get_attribute_list("class"),
    )


def _parts(tag: Tag, number: int) -> tuple[Part, ...]:
    parts = {number: Part(number)}
    for item in tag.select(f"{_M}_photo_wrap, a[href$='?single']"):
        if item.find_parent(class_="js-message_text"):
            continue  # a link that the author wrote
        own, classes = _number(item) or number, item.get_attribute_list("class")
        picture = _PICTURE.search(str(item.get("style"))) if f"{_M[1:]}_photo_wrap" in classes else None
        if picture or own not in parts:
            parts[own] = Part(own, picture and picture[1], next(filter(str.isdecimal, classes), ""))
    return tuple(parts[own] for own in sorted(parts))


def _text(body: Tag) -> str:
    text, last_line = "", None
    for node in body.descendants:
        if isinstance(node, Tag) and node.name == "br":
            text, last_line = text + "\n", None
        elif type(node) is NavigableString:
            line = node.find_parent(_LINE_TAGS)
            if last_line is not None and id(line) != last_line:
                text += "\n"
            text += strike(node) if node.find_parent(STRIKE_TAGS) else node
            last_line = id(line)
    return text.replace("\xa0", " ").strip()


def _number(link: Tag) -> int | None:
    match = _NUMBER.search(str(link.get("href")))
    return int(match[1]) if match else None


def _one(tag: Tag, selector: str) -> Tag:
    if (found := tag.select_one(selector)) is None:
        raise KeyError(selector)
    return found


def _words(tag: Tag, selector: str) -> str:
    found = tag.select_one(selector)
    return " ".join(found.get_text().split()) if found else ""
