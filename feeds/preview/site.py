"""Requests to the preview: one page a second, waits honoured, and errors in the owner's words."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from typing import Self

import aiohttp
from yarl import URL

from engine.clock.waiting import back_off
from feeds.errors import FeedError, NeedsOwner
from feeds.pacing import Pacer
from feeds.photos import MAX_PHOTO_BYTES
from feeds.posts import Channel
from feeds.preview.page import OddPage, Page, read_page, why_no_preview

GAP_SECONDS = 1.0
_REQUEST_SECONDS = 20
_MAX_PAGE_BYTES = 5 * 2**20
_LONGEST_WAIT_SECONDS = 3600
_TELEGRAM_HOSTS = ("t.me", "telegram.me", "telegram.dog")
_PICTURE_HOSTS = (".telesco.pe", ".telegram-cdn.org", ".cdn-telegram.org")
# The pages are read by their English words.
_HEADERS = {"Accept-Language": "en", "User-Agent": "signaldesk"}


class _Busy(FeedError):
    """Asking again later may help."""


class Site:
    def __init__(self, url: str, gap_seconds: float = GAP_SECONDS) -> None:
        self._url = URL(url)
        self._gap_seconds = gap_seconds
        self._pacer = Pacer(gap_seconds)
        self._barred_until = 0.0

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(_REQUEST_SECONDS)
        self._session = aiohttp.ClientSession(headers=_HEADERS, timeout=timeout)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._session.close()

    async def newest(self, name: str, *, patience: float = 0) -> tuple[Channel, Page]:
        page = await self._page(name, {}, patience)
        if page.has_newer:
            raise OddPage(name, "an older page came in place of the newest")
        is_new_channel = page.numbers == {1}  # Telegram's own "Channel created"
        if page.channel is None or not (is_new_channel or any(block.readable for block in page.blocks)):
            raise FeedError(
                f"The web preview of @{name} shows no post. The channel is empty or forbids saving its "
                "content. To read it, log in with `signaldesk login`."
            )
        return page.channel, page

    async def before(self, channel: Channel, name: str, number: int, *, patience: float = 0) -> Page:
        page = await self._page(name, {"before": number}, patience)
        check_same(channel, page, name)
        if page.blocks and page.blocks[0].number >= number:
            raise OddPage(name, "it does not turn to older posts")
        return page.up_to(number)

    async def picture(self, address: str) -> bytes | None:
        """None for an address that is not Telegram's, or not the mirror's own: a page leads nowhere else."""
        try:
            url = self._url.join(URL(address))
            on_cdn = url.scheme == "https" and (url.host or "").endswith(_PICTURE_HOSTS)
            allowed = url.origin() == self._url.origin() or (on_cdn and self._url.host in _TELEGRAM_HOSTS)
        except ValueError:
            return None
        if not allowed:
            return None
        status, content = await self._get(url, MAX_PHOTO_BYTES)
        if status != 200 or not content:
            raise FeedError(f"The picture's server answered with status {status}.")
        return content

    async def _page(self, name: str, query: dict[str, int], patience: float) -> Page:
        """`patience` is how many seconds of waits and new tries the caller will sit out."""
        ends = time.monotonic() + patience
        pauses = back_off(2 * self._gap_seconds, 60 * self._gap_seconds)
        while True:
            try:
                html = await self._html((self._url / "s" / name).with_query(query))
                if html is None:
                    raise why_no_preview(await self._html(self._url / name) or "", name)
                # In a thread, since a page takes a tenth of a second and stops must fire meanwhile.
                return await asyncio.to_thread(read_page, html, name)
            except (_Busy, OddPage):
                pause = max(next(pauses), self._barred_until - time.monotonic())
                if time.monotonic() + pause > ends:
                    raise
                await asyncio.sleep(pause)

    async def _html(self, url: URL) -> str | None:
        """None for a redirect, which is how Telegram says that there is no preview."""
        await self._pacer.turn()
        if time.monotonic() >= self._barred_until:
            status, content = await self._get(url, _MAX_PAGE_BYTES)
            if status == 200:
                return content.decode(errors="replace")
            if 300 <= status < 400:
                return None
            if status != 429:
                kind = _Busy if status >= 500 else FeedError
                raise kind(f"The web preview at {url.host} answered with status {status}.")
        wait = math.ceil(self._barred_until - time.monotonic())
        raise _Busy(f"The web preview at {url.host} asks this machine to wait {max(1, wait)} s.")

    async def _get(self, url: URL, most_bytes: int) -> tuple[int, bytes]:
        try:
            async with self._session.get(url, allow_redirects=False) as answer:
                if answer.status == 429:
                    asked = answer.headers.get("Retry-After", "")
                    wait = float(asked) if asked.isdecimal() else 30 * self._gap_seconds
                    self._barred_until = time.monotonic() + min(wait, _LONGEST_WAIT_SECONDS)
                return answer.status, await _body(answer.content.iter_any(), most_bytes)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else "no connection"
            raise _Busy(
                f"The web preview at {url.host} cannot be reached ({cause}). "
                "Check this machine's network, or set TELEGRAM_WEB_URL to a mirror."
            ) from error


def check_same(channel: Channel, page: Page, name: str) -> None:
    if page.channel and page.channel.id != channel.id:
        raise NeedsOwner(
            f"@{name} now belongs to another channel, which is not read. Give the first one's new name."
        )


async def _body(chunks: AsyncIterator[bytes], most_bytes: int) -> bytes:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > most_bytes:
            raise FeedError(f"The web preview sent over {most_bytes // 2**20} MB in one answer.")
    return bytes(content)
