"""Starts the viewer: beside a running desk, or alone on any home."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bot.service.record.moment import Live
from bot.settings import Settings, revealed
from bot.web.access import Access
from bot.web.server import PortTaken, serve_viewer
from engine.errors import UserError
from engine.home import Home

if TYPE_CHECKING:
    from bot.service.desk import Service

log = logging.getLogger(__name__)


async def run(desk: "Service") -> None:
    """Serves until cancelled. A setting that it cannot use is said once, and the desk goes on."""
    try:
        access = _access(desk.settings)
        async with serve_viewer(desk.home, access, desk.clock, partial(live_view, desk)) as url:
            log.info("The viewer is at %s", url)
            await asyncio.Event().wait()
    except UserError as error:
        log.warning("The desk runs without its viewer. %s", error)


async def run_alone(home: Home, settings: Settings, port: int | None, tell: Callable[[str], None]) -> None:
    """Serves until interrupted. With no `port`, a free one stands in for a taken one."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    access = _access(settings) if port is None else replace(_access(settings), port=port)
    async with AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(serve_viewer(home, access))
        except PortTaken:
            if port is not None:
                raise UserError(f"Port {port} is taken. Give --port another.") from None
            tell(f"Port {access.port} is taken, so the viewer uses another.")
            url = await stack.enter_async_context(serve_viewer(home, replace(access, port=0)))
        tell(f"The viewer is at {url} (Ctrl-C stops it).")
        await stopping.wait()


def live_view(desk: "Service") -> Live:
    return desk.live()


def _access(settings: Settings) -> Access:
    token = revealed(settings.signaldesk_web_token)
    return Access(settings.signaldesk_web_host, settings.signaldesk_web_port, token)
