"""Telegram's web preview. It shows saved pages, or the very channels of the MTProto stand-in."""

import base64
import json
import time
from html import escape
from itertools import groupby

from aiohttp import web
from telethon import types

from tests.standins.serving import serve

PAGE_MESSAGES = 20
_M = "tgme_widget_message"


class WebPreview:
    def __init__(self, telegram=None):
        self.telegram = telegram
        self.saved = {}  # by path and query
        self.withheld = set()
        self.requests = []  # (path and query, time)
        self.answers = []  # the next pages, each a status or a function of the true page
        self.distort = None  # the same, for every page
        self.pictures_fail = False

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/file/{id}", self._picture)
        app.router.add_get("/s/{name}", self._preview)
        app.router.add_get("/{name}", self._landing)
        self._runner, self.url = await serve(app)
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def _channel(self, name):
        channels = self.telegram.channels.values() if self.telegram else ()
        return next((one for one in channels if (one.username or "").lower() == name.lower()), None)

    async def _picture(self, request):
        if self.pictures_fail:
            return web.Response(status=404)
        sizes = [
            data for (id_, _), data in self.telegram.files.items() if id_ == int(request.match_info["id"])
        ]
        return web.Response(body=sizes[0])  # never the bytes that an account gets

    async def _landing(self, request):
        self.requests.append((request.path_qs, time.monotonic()))
        inner = '<div class="tgme_page_description">If you have Telegram, you can contact them.</div>'
        if channel := self._channel(request.match_info["name"]):
            counted = "subscribers" if channel.entity.broadcast else "members, 4 online"
            inner = f'<div class="tgme_page_title">A</div><div class="tgme_page_extra">12 {counted}</div>'
        return _html(self.saved.get(request.path) or f'<html><div class="tgme_page">{inner}</div></html>')

    async def _preview(self, request):
        self.requests.append((request.path_qs, time.monotonic()))
        name = request.match_info["name"]
        channel = self._channel(name)
        if request.path in self.saved:
            page = self.saved.get(request.path_qs) or _frame("", "")
        elif channel and channel.entity.broadcast and name not in self.withheld:
            page = self.page(channel, int(request.query.get("before", 2**31)))
        else:
            raise web.HTTPFound(f"https://t.me/{name}")
        answer = self.answers.pop(0) if self.answers else self.distort
        if isinstance(answer, int):
            return web.Response(status=answer, headers={"Retry-After": "1"})
        return _html(answer(page) if answer else page)

    def page(self, channel, before=2**31):
        numbers = sorted(number for number in channel.messages if number < before)
        shown = [channel.messages[number] for number in numbers[-PAGE_MESSAGES:]]
        posts = groupby(shown, lambda message: getattr(message, "grouped_id", None) or -message.id)
        body = "".join(self._block(channel, list(parts)) for _, parts in posts)
        if len(numbers) > PAGE_MESSAGES:
            body = f'<a class="tme_messages_more" data-before="{shown[0].id}"></a>{body}'
        if shown and shown[-1].id < max(channel.messages):
            body += f'<a class="tme_messages_more" data-after="{shown[-1].id}"></a>'
        return _frame(channel.title, body)

    def _block(self, channel, parts):
        first, link = parts[0], f"https://t.me/{channel.username}"
        is_service = isinstance(first, types.MessageService)
        body = '<div class="js-message_text">Channel photo updated</div>' if is_service else ""
        if first.reply_to:
            quote = f'<div class="{_M}_text js-message_reply_text">quoted words</div>'
            body += f'<a class="{_M}_reply" href="{link}/{first.reply_to.reply_to_msg_id}" ">{quote}</a>'
        for part in () if is_service else parts:
            body += self._media(part, f"{link}/{part.id}", alone=not part.grouped_id)
        for part in () if is_service else parts:
            body += f'<div class="{_M}_text js-message_text">{_markup(part)}</div>' if part.message else ""
        edited = any(getattr(part, "edit_date", None) and not part.edit_hide for part in parts)
        view = {"c": -channel.bare_id, "p": first.id, "t": int(self.telegram.now().timestamp())}
        return (
            f'<div class="{_M} {"service_message" * is_service}" data-post="{channel.username}/{first.id}" '
            f'data-view="{base64.b64encode(json.dumps(view).encode()).decode().rstrip("=")}">'
            f'<div class="{_M}_bubble">{body}'
            '<div class="media_not_supported_cont">Please open Telegram to view this post</div>'
            f'<span class="{_M}_meta">{"edited " * edited}<a class="{_M}_date" href="{link}/{first.id}">'
            f'<time datetime="{first.date.replace(microsecond=0).isoformat()}"></time></a></span></div></div>'
        )

    def _media(self, message, link, *, alone):
        if isinstance(message.media, types.MessageMediaDocument):
            return f'<a class="{_M}_document_wrap" href="{link}"></a>'
        if not isinstance(message.media, types.MessageMediaPhoto):
            return ""
        photo = message.media.photo.id
        style = f"background-image:url('{self.url}/file/{photo}?{len(self.requests)}')"
        mark, link = (photo, link) if alone else ("grouped_media_wrap", f"{link}?single")
        return f'<a class="{_M}_photo_wrap {mark}" href="{link}" style="{style}"></a>'


def _markup(message):
    units, text, done = message.message.encode("utf-16-le"), "", 0
    for entity in message.entities or ():
        start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
        plain, struck = (escape(part.decode("utf-16-le")) for part in (units[done:start], units[start:end]))
        text, done = f"{text}{plain}<del>{struck}</del>", end
    text += escape(units[done:].decode("utf-16-le"))
    return text.replace("\n", "<br/>").replace("$", "&#036;")


def _frame(title, body):
    head = f'<div class="tgme_channel_info_header_title">{escape(title)}</div>'
    return f'<html><body>{head}<section class="tgme_channel_history">{body}</section></body></html>'


def _html(text):
    return web.Response(text=text, content_type="text/html")
