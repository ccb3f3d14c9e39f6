"""messages.html and the pages that continue it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path

from feeds.errors import FeedError
from feeds.exports.export import Entry, Export, assemble
from feeds.exports.times import LocalTimes, parse_offset
from feeds.posts import Author, Channel, Message, marked_id
from feeds.struck import STRIKE_TAGS, strike

_MESSAGE_ID = re.compile(r"message(-?\d{1,18})")
_REPLY_IN_THIS_CHAT = re.compile(r"(?:messages\d*\.html)?#go_to_message(\d{1,10})")
_DATE = re.compile(r"(\d\d\.\d\d\.20\d\d \d\d:\d\d:\d\d)\s*(.*)")
_PICTURE_FILE = re.compile(r".*\.(?:jpe?g|png|webp)", re.IGNORECASE)
_LINE_ELEMENTS = ("blockquote", "pre", "p", "li", "tr")
# The page is indented with line breaks of its own. Those of the post are always <br>.
_LAYOUT = re.compile(r"[ \t]*\n\s*")


@dataclass(slots=True)
class _Block:
    number: int
    line: int
    date: str | None = None
    text: list[str] = field(default_factory=list)
    reply_to: int | None = None
    picture: str | None = None
    sender: list[str] = field(default_factory=list)  # empty when it is that of the message before


class Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.blocks: list[_Block] = []
        self.notes: dict[int, list[str]] = {}  # the words of each service message
        self._note: list[str] | None = None
        self._sender: list[str] | None = None
        self.is_chat = False
        self.is_whole = False
        self._title: list[str] = []
        self._block: _Block | None = None
        self._divs: list[list[str]] = []  # the classes of each open div
        self._text: list[str] | None = None  # where characters go, inside a div.text
        self._text_depth = 0
        self._strikes = 0  # how many elements that strike their text are open
        self.feed(text)

    @property
    def title(self) -> str:
        return "".join(self._title).strip() or "Unnamed chat"

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        classes = values.get("class", "").split()
        self._sender = None  # what follows the name is "via @bot" and the like
        if tag == "div":
            self._divs.append(classes)
        if self._text is not None:
            self._strikes += tag in STRIKE_TAGS
            within_line = self._text and not self._text[-1].endswith("\n")
            if tag == "br" or (tag in _LINE_ELEMENTS and within_line):
                self._text.append("\n")
        elif tag == "div":
            self._open_div(classes, values)
        elif tag == "a" and self._block:
            self._link(self._block, classes, values.get("href", ""))

    def handle_endtag(self, tag: str) -> None:
        self._sender = None
        if tag in STRIKE_TAGS and self._strikes:
            self._strikes -= 1
        elif tag == "div" and self._divs:
            if len(self._divs) == self._text_depth:
                self._text, self._strikes = None, 0
            classes = self._divs.pop()
            if "message" in classes:
                self._block = self._note = None
            self.is_whole |= "history" in classes

    def parse_marked_section(self, i: int, report: bool | int = 1) -> int:
        """Skips `<![…>`, on which some versions of the parser fail an assertion."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def handle_data(self, data: str) -> None:
        for words in (self._sender, self._note):
            if words is not None:
                words.append(data)
        if self._text is not None and (written := _LAYOUT.sub(" ", data)):
            self._text.append(strike(written) if self._strikes else written)

    def _open_div(self, classes: list[str], values: dict[str, str]) -> None:
        block = self._block
        self.is_chat |= "history" in classes
        if "message" in classes:
            match = _MESSAGE_ID.fullmatch(values.get("id", ""))
            if match and "service" not in classes:
                self._block = _Block(int(match[1]), self.getpos()[0])
                self.blocks.append(self._block)
            elif match:
                self._note = self.notes[int(match[1])] = []
        elif block is None:
            if "text" in classes and any("page_header" in outer for outer in self._divs[:4]):
                self._text, self._text_depth = self._title, len(self._divs)
        elif "text" in classes:
            self._text, self._text_depth = block.text, len(self._divs)
        elif "from_name" in classes and not any("forwarded" in outer for outer in self._divs):
            self._sender = None if block.sender else block.sender
        elif "date" in classes and block.date is None:
            block.date = values.get("title")
        elif "media_photo" in classes:
            block.picture = ""

    def _link(self, block: _Block, classes: list[str], target: str) -> None:
        if "photo_wrap" in classes or ("media_file" in classes and _PICTURE_FILE.fullmatch(target)):
            block.picture = target
        elif "reply_to" in self._divs[-1] and (match := _REPLY_IN_THIS_CHAT.fullmatch(target)):
            block.reply_to = int(match[1])


def read_html(folder: Path, pages: Iterable[tuple[Path, str]], times: LocalTimes) -> Export:
    """`folder` is the export's own. In a whole account's export, the pages lie further down."""
    entries: list[Entry] = []
    title, sender = "", ""
    topics: set[int] = set()
    for path, text in pages:
        page = Page(text)
        if not page.is_chat:
            raise FeedError(f"{path} is not a chat from Telegram Desktop. Give the export's messages.html.")
        if not page.is_whole:
            raise FeedError(f"{path} is cut short. Export the chat again, and wait until it has finished.")
        title = title or page.title
        topics |= {number for number, words in page.notes.items() if " created topic " in "".join(words)}
        for block in page.blocks:
            sender = " ".join("".join(block.sender).split()) if block.sender else sender
            previous = entries[-1].message.posted_at if entries else None
            posted_at = times.to_utc(_written_time(path, block), previous)
            message = Message(
                block.number,
                posted_at,
                "".join(block.text).strip(),
                reply_to=block.reply_to,
                author=Author(name=sender),
            )
            picture = block.picture and str(path.parent.relative_to(folder) / block.picture)
            entries.append(Entry(message, picture))
    # The pages give neither the chat's id nor its kind. In a channel, every post has the one sender.
    senders = {entry.message.author for entry in entries} - {Author()}
    channel = Channel(marked_id(0), title, group=len(senders) > 1 or bool(topics))
    return assemble(folder, folder, channel, entries, topics)


def _written_time(path: Path, block: _Block) -> datetime:
    match = _DATE.fullmatch((block.date or "").strip())
    zone = parse_offset(match[2]) if match else None
    problem = FeedError(
        f"{path}, line {block.line}: the time of message {block.number} is {block.date!r:.60}, "
        "not one such as 31.01.2025 09:00:00 UTC+03:00. Export the chat again, as JSON."
    )
    if match is None or (match[2] and zone is None):
        raise problem
    try:
        return datetime.strptime(match[1], "%d.%m.%Y %H:%M:%S").replace(tzinfo=zone)
    except ValueError as error:
        raise problem from error
