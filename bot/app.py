"""Wires the desk together and runs it. Positions are guarded first; the slow imports come after."""

import asyncio
import gc
import importlib
import logging
import signal
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from types import ModuleType

from filelock import FileLock, Timeout

from bot.bridge.server import serve_bridge
from bot.locations import writing
from bot.lost_record import damaged_record, refuse_lost_record, report_damage
from bot.service.chat.notices import NoticeCursor
from bot.service.chat.outbox import Outbox
from bot.service.desk import Desk
from bot.settings import Settings, revealed
from engine.clock import Clock, SystemClock
from engine.errors import UserError
from engine.storage import Database, Event, kinds
from engine.storage.disk import make_room_to_start
from engine.storage.faults import is_damage
from engine.storage.reading import keep_thread_turns_short
from engine.views.progress import downtime_warning, rests_on_exchange
from feeds.channels import ACCOUNT, BOT
from feeds.reader import read

log = logging.getLogger(__name__)
_LAST_WORDS_SECONDS = 3
_LOGGED_EVENTS = (
    "agent_problem",
    "alert",
    "disk_low",
    "symbols_dropped",
    "session",
    "trade_opened",
    "trade_closed",
    "trade_failed",
)


@asynccontextmanager
async def open_desk(settings: Settings, clock: Clock | None = None) -> AsyncIterator[Desk]:
    """The engine, the agents and the bridge, with no feed and no front end."""
    home = settings.home
    keep_thread_turns_short()
    async with AsyncExitStack() as stack:
        with writing(home.root):
            home.create()
            try:
                stack.enter_context(FileLock(home.lock).acquire(blocking=False))
            except Timeout as error:
                raise UserError(f"A desk is already running on {home.root}. Stop it first.") from error
        disk_full = make_room_to_start(home)
        try:
            refuse_lost_record(home)
            db = stack.enter_context(closing(Database(home.database, clock or SystemClock())))
            db.subscribe(_log_event)
            desk = Desk(settings, db)
            stack.push_async_callback(desk.close)
            if disk_full:
                desk.disk.announce_full_start()
            await stack.enter_async_context(serve_bridge(desk))
        except (sqlite3.DatabaseError, OSError, UserError) as error:
            if is_damage(error):
                raise damaged_record(home, error) from error
            if not home.free_bytes():
                raise UserError(
                    f"The disk of {home.root} is full and the reserve is used up, so the desk cannot start "
                    f"and manages no position. Free some space; {home.cache} is safe to delete. ({error})"
                ) from error
            raise
        yield desk


async def run_desk(settings: Settings) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with open_desk(settings) as desk:
        desk.db.announce(kinds.Happened("desk_started"))
        log.info("The desk is running on %s", settings.home.root)
        for name, problem in desk.roster.problems.items():
            log.warning("Agent %s has a problem: %s", name, problem)
        if not desk.roster.names():
            log.warning("There is no agent yet. Run `signaldesk init` or `signaldesk agent new NAME`.")
        if settings.cc_telegram_api_id:
            desk.supervisor.start("Telegram account", partial(_run_account_feed, desk))
        if settings.telegram_bot_token:
            desk.supervisor.start("Telegram bot", partial(_run_front_end, "bot.telegram.app", desk))
        else:
            log.warning(
                "TELEGRAM_BOT_TOKEN is not set, so there is no bot and no notice. See `signaldesk init`."
            )
        if settings.telegram_web_url:
            desk.supervisor.start("web preview", partial(_run_preview_feed, desk, settings.telegram_web_url))
        desk.supervisor.start("viewer", partial(_run_front_end, "bot.web.viewer", desk))
        read("BTC long")  # the reader builds its vocabulary at first use, which a post must not wait for
        desk.supervisor.start("model client", partial(_warm_model_client, desk))
        desk.supervisor.start("record check", partial(report_damage, desk.home, desk.db))
        await stopping.wait()
        await warn_of_resting_entries(desk)
        desk.db.announce(kinds.Happened("desk_stopped"))
    log.info("The desk has stopped. Paper stops are settled when it starts again.")


async def warn_of_resting_entries(desk: Desk) -> None:
    """The bot gets a moment to send this. What it cannot send waits for the next start."""
    resting = [trade for trade in desk.active_trades() if rests_on_exchange(trade)]
    if not resting:
        return
    names: dict[str, list[str]] = {}
    for trade in resting:
        names.setdefault(downtime_warning(trade), []).append(f"{trade.symbol} ({trade.mode}, {trade.id})")
    listed = " ".join(f"{', '.join(trades)}. {warning}" for warning, trades in names.items())
    reason = (
        f"The desk is stopping while entries rest on the exchange: {listed} "
        "Start it again soon, or cancel those orders on the exchange."
    )
    log.warning(reason)
    desk.db.announce(kinds.Trouble("alert", reason))
    cursor, outbox = desk.store(NoticeCursor), desk.store(Outbox)
    with suppress(TimeoutError):
        async with asyncio.timeout(_LAST_WORDS_SECONDS):
            while "bot" in desk.connections and (cursor.untold() or outbox.waiting()):
                await asyncio.sleep(0.05)


async def _imported(name: str) -> ModuleType:
    """In a thread, since these imports take seconds and stops must fire meanwhile."""
    module = await asyncio.to_thread(importlib.import_module, name)
    gc.freeze()  # or every full collection would walk these libraries, and hold the loop up meanwhile
    return module


async def _run_front_end(module: str, desk: Desk) -> None:
    await (await _imported(module)).run(desk)


async def _warm_model_client(desk: Desk) -> None:
    """So that the first post does not wait for the SDK's import."""
    configs = [agent.definition.config for agent in desk.roster.agents.values()]
    for provider in {desk.deciders.provider(config) for config in configs if config.uses_model}:
        if not provider.obstacle:
            await _imported(provider.module)
            await desk.deciders.client(provider)


async def _run_account_feed(desk: Desk) -> None:
    account, settings = await _imported("feeds.account"), desk.settings
    api_hash = revealed(settings.cc_telegram_api_hash)
    client = account.make_client(desk.home.telegram_session, settings.cc_telegram_api_id, api_hash)
    feed = account.AccountFeed(
        client, desk.workspace.posts, desk.db, pinned=desk.posts_behind_positions, authors=desk.named_authors
    )
    desk.add_feed(feed.follow)
    desk.account_feed = feed
    desk.connections["account"] = lambda: feed.problem
    try:
        await feed.run()
    finally:
        desk.account_feed = None
        await account.close_client(client)


async def _run_preview_feed(desk: Desk, url: str) -> None:
    preview, settings = await _imported("feeds.preview"), desk.settings
    set_up = {ACCOUNT: settings.cc_telegram_api_id, BOT: settings.telegram_bot_token}
    async with preview.Site(url) as site:
        feed = preview.PreviewFeed(
            *(site, desk.workspace.posts, desk.db),
            faster=[source for source, key in set_up.items() if key],
            poll_seconds=settings.telegram_web_poll_seconds,
            pinned=desk.posts_behind_positions,
        )
        desk.add_feed(feed.follow)
        await feed.run()


def _log_event(event: Event) -> None:
    if event.kind in _LOGGED_EVENTS:
        facts = event.data.get("trade", event.data)
        keys = ("id", "symbol", "side", "close_reason", "pnl", "detail", "state", "symbols", "reason")
        shown = " ".join(f"{key}={facts[key]}" for key in keys if facts.get(key) is not None)
        log.info("%s %s: %s", event.agent or "desk", event.kind.replace("_", " "), shown)
