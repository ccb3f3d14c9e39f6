"""Serves the pages. Each is built in a worker thread on its own connection, so none can delay a stop."""

import asyncio
import errno
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter

from bot.bridge.client import call
from bot.service.record.moment import Live, NotFound, open_database, open_record
from bot.web.access import Access, typed_token
from bot.web.pages import ROUTES
from bot.web.replies import Ask, Page, Reply, error_page
from engine.clock import Clock, SystemClock
from engine.errors import UserError
from engine.home import Home

_STATIC = Path(__file__).with_name("static")
_ASSETS = {
    "viewer.css": "text/css",
    "viewer.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LIVE = TypeAdapter(Live)
_DESK_ANSWERS_WITHIN_SECONDS = 3


class PortTaken(UserError):
    pass


@asynccontextmanager
async def serve_viewer(
    home: Home, access: Access, clock: Clock | None = None, live: Callable[[], Live | None] | None = None
) -> AsyncIterator[str]:
    """Yields its URL. Raises UserError when it cannot listen, or the record cannot be opened.

    Without `live`, it asks whichever desk runs on the home.
    """
    clock = clock or SystemClock()
    # Its own threads: the loop's default ones write the dumps' images and look up the exchange.
    workers = ThreadPoolExecutor(2, "viewer")

    async def answer(page: Page, request: web.Request) -> web.Response:
        ask = Ask(dict(request.match_info), dict(request.query))
        build = partial(
            _build, page, ask, home, clock, live() if live else await asyncio.to_thread(_ask_desk, home)
        )
        return _response(await asyncio.get_running_loop().run_in_executor(workers, build))

    app = web.Application(middlewares=[web.middleware(partial(_guard, access))])
    app.on_response_prepare.append(_add_headers)
    for name, content_type in _ASSETS.items():
        asset = Reply((_STATIC / name).read_bytes(), content_type)
        app.router.add_get(f"/static/{name}", partial(_send, asset))
    for path, page in ROUTES.items():
        app.router.add_get(path, partial(answer, page))
    # No access log: an address can hold the token.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        # Held open, so that no page is the last connection and has to tidy the log when it closes.
        with closing(open_database(home, clock)):
            yield await _listen(runner, access)
    finally:
        await runner.cleanup()
        workers.shutdown(wait=False, cancel_futures=True)


async def _listen(runner: web.AppRunner, access: Access) -> str:
    try:
        await web.TCPSite(runner, access.host, access.port).start()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PortTaken(f"Port {access.port} is taken. Set SIGNALDESK_WEB_PORT to another.") from error
        raise UserError(
            f"The viewer cannot listen on {access.host}, port {access.port}: {error.strerror or error}. "
            "Check SIGNALDESK_WEB_HOST and SIGNALDESK_WEB_PORT."
        ) from error
    host, port = runner.addresses[0][:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _ask_desk(home: Home) -> Live | None:
    try:
        return _LIVE.validate_python(call(home, "live", wait_seconds=_DESK_ANSWERS_WITHIN_SECONDS))
    except (UserError, OSError, ValueError):
        return None  # the pages say that no desk answers


def _build(page: Page, ask: Ask, home: Home, clock: Clock, live: Live | None) -> Reply:
    try:
        with open_record(home, clock, live) as record:
            return page(record, ask)
    except UserError as error:
        return error_page(404 if isinstance(error, NotFound) else 400, str(error))


async def _guard(access: Access, request: web.Request, handler: Handler) -> web.StreamResponse:
    access.check(request, await typed_token(request))
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _response(error_page(404, "There is no such page."))


async def _send(reply: Reply, request: web.Request) -> web.Response:
    return _response(reply)


def _response(reply: Reply) -> web.Response:
    headers = {"Cache-Control": "private, max-age=31536000, immutable"} if reply.permanent else {}
    if reply.filename:
        headers["Content-Disposition"] = f'attachment; filename="{reply.filename}"'
    return web.Response(
        body=reply.body,
        status=reply.status,
        content_type=reply.content_type,
        charset=None if reply.content_type.startswith("image/") else "utf-8",
        headers=headers,
    )


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
