"""How templates write amounts, times and Markdown."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from functools import partial
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from bot.service.values import image_name, progress_of
from engine.clock import duration_text, minute_text
from engine.money import ZERO, short, signed
from engine.storage.encoding import to_json
from sessions.verdict.text import span_text
from sessions.views.story_text import SEQUEL_WORDS, follow_up_text, outcome

_UNKNOWN = "–"
_OWN_IMAGE = re.compile(r"\.\./images/([0-9a-f]{32}\.png)")
# Channel 0 stands for an export that names none.
_POST_LINK = re.compile(r"https://t\.me/(?!c/0/)[\w/]+", re.ASCII)
_MOST_COMPARED_WORDS = 1000


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_POST_LINK.fullmatch(url) or _OWN_IMAGE.fullmatch(url))


def _image(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    token = tokens[index]
    if own := _OWN_IMAGE.fullmatch(str(token.attrs["src"])):
        return Markup('<img src="/images/{}" alt="{}" loading="lazy">').format(own[1], token.content)
    return Markup.escape(token.content)


_MARKDOWN = _Markdown("commonmark", {"html": False}).enable("table")
_MARKDOWN.add_render_rule("image", _image)
_MARKDOWN.add_render_rule("table_open", lambda *_: '<div class="scroll" tabindex="0"><table>')
_MARKDOWN.add_render_rule("table_close", lambda *_: "</table></div>")


def markdown(text: str) -> Markup:
    """No HTML, no image but the record's own, and no link but to a post."""
    return Markup(_MARKDOWN.render(text))


def marked(text: str, phrases: Sequence[str]) -> Markup:
    """The text, with each of the phrases highlighted."""
    pattern = "|".join(re.escape(phrase) for phrase in phrases if phrase)
    parts = re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
    return Markup().join(
        Markup("<mark>{}</mark>").format(part) if position % 2 else part
        for position, part in enumerate(parts)
    )


def changes(after: str, before: str) -> Markup:
    """The later text, with what was struck out and what was put in."""
    old, new = re.findall(r"\s+|\S+", before), re.findall(r"\s+|\S+", after)
    if len(old) + len(new) > 2 * _MOST_COMPARED_WORDS:
        return Markup.escape(after)
    parts: list[str] = []
    for change, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        gone, came = "".join(old[old_start:old_end]), "".join(new[start:end])
        if change == "equal":
            parts.append(came)
        else:
            parts += [Markup("<del>{}</del>").format(gone)] if gone else []
            parts += [Markup("<ins>{}</ins>").format(came)] if came else []
    return Markup().join(parts)


def _amount(written: Callable[[Decimal], str]) -> Callable[[Decimal | str | None], str]:
    """Events and snapshots hold amounts as text."""
    return lambda value: _UNKNOWN if value is None else written(Decimal(value))


def _tone(amount: Decimal | None) -> str:
    cents = round(amount or ZERO, 2)
    return "gain" if cents > 0 else "loss" if cents < 0 else ""


def brief_time(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %H:%M}"


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


FILTERS: dict[str, Callable[..., Any]] = {
    "brief_time": brief_time,
    "changes": changes,
    "counted": lambda number, noun: f"{number} {noun}{'s' * (number != 1)}",
    "day": day,
    "duration": duration_text,
    "follow_up": follow_up_text,
    "image_url": lambda image: f"/images/{image_name(image)}",
    "is_post_link": _POST_LINK.fullmatch,
    "json": partial(to_json, indent=2),
    "markdown": markdown,
    "marked": marked,
    "minute": minute_text,
    "money": _amount("{:,.2f}".format),
    "outcome": outcome,
    "progress": progress_of,
    "seconds": lambda number: timedelta(seconds=number),
    "segment": partial(quote, safe=""),
    "sequel": SEQUEL_WORDS.get,
    "short": _amount(short),
    "signed": _amount(signed),
    "span": span_text,
    "tone": _tone,
}
