"""How templates write amounts, times and Markdown."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Context, Decimal
from functools import partial
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from bot.service.record.search import pattern
from bot.service.values import image_name, progress_of
from bot.web.marking import changes, marked, named, shown
from engine.clock import duration_text
from engine.money import ZERO, short, signed
from engine.storage.encoding import to_json
from feeds.posts import Channel
from sessions.verdict.text import per_call_span, percent, span_text
from sessions.views.story_text import SEQUEL_WORDS, follow_up_text, outcome

_UNKNOWN = "–"
_OWN_IMAGE = re.compile(r"\.\./images/([0-9a-f]{32}\.png)")
# Channel 0 stands for an export that names none.
_POST_LINK = re.compile(r"https://t\.me/(?!c/0/)[\w/]+", re.ASCII)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_POST_LINK.fullmatch(url) or _OWN_IMAGE.fullmatch(url))


def _image(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    token = tokens[index]
    if own := _OWN_IMAGE.fullmatch(str(token.attrs["src"])):
        picture = '<a class="picture" href="/images/{0}"><img src="/images/{0}" alt="{1}" loading="lazy"></a>'
        return str(Markup(picture).format(own[1], token.content))
    return str(Markup.escape(token.content))


def _words(renderer: object, tokens: Sequence[Token], index: int, _: object, env: dict[str, Any]) -> str:
    token = tokens[index]
    words = str(shown(token.content, **env))
    return f"<pre><code>{words}</code></pre>" if token.type == "fence" else words


_MARKDOWN = _Markdown("commonmark", {"html": False}).enable("table")
_MARKDOWN.add_render_rule("image", _image)
_MARKDOWN.add_render_rule("text", _words)
_MARKDOWN.add_render_rule("fence", _words)
_MARKDOWN.add_render_rule("table_open", lambda *_: '<div class="scroll" tabindex="0"><table>')
_MARKDOWN.add_render_rule("table_close", lambda *_: "</table></div>")


def markdown(text: str, channels: Sequence[Channel] = (), searched: str = "") -> Markup:
    """No HTML, no image but the record's own, and no link but to a post."""
    return Markup(
        _MARKDOWN.renderer.render(
            _MARKDOWN.parse(text), _MARKDOWN.options, {"channels": channels, "searched": searched}
        )
    )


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
    "holding": lambda versions, searched: [one for one in versions if pattern(searched).search(one.text)],
    "image_url": lambda image: f"/images/{image_name(image)}",
    "is_post_link": _POST_LINK.fullmatch,
    "json": partial(to_json, indent=2),
    "markdown": markdown,
    "marked": marked,
    "moment": lambda at: f"{day(at)} {at:%H:%M}",
    "money": _amount("{:,.2f}".format),
    "named": named,
    "outcome": outcome,
    "per_call": percent,
    "per_call_span": per_call_span,
    "post_path": lambda post: f"/channels/{post.channel.id}/{post.number}",
    "progress": progress_of,
    "rounded": lambda amount: short(Context(prec=5).create_decimal(amount)),
    "seconds": lambda number: timedelta(seconds=number),
    "segment": partial(quote, safe=""),
    "sequel": SEQUEL_WORDS.get,
    "short": _amount(short),
    "shown": shown,
    "signed": _amount(signed),
    "span": span_text,
    "tone": _tone,
}
