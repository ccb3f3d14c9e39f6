"""`doctor --trade`: one smallest trade on a demo account, through the real gate and live broker."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bot.locations import writing
from bot.service.markets import Markets
from bot.service.supervisor import Supervisor
from bot.settings import Settings, load_settings
from bot.setup.exchange_checks import open_venue
from bot.setup.findings import Finding
from bot.setup.round_trip.demo_only import demo_account, require_demo
from bot.setup.round_trip.report import order_log, write_report
from bot.setup.round_trip.steps import STEP_SECONDS, Trip
from bot.setup.round_trip.witness import Witness
from engine.clock import SystemClock
from engine.errors import UserError
from engine.exchanges.venue import VenueError
from engine.secrets import describe, scrub
from engine.storage import Database
from engine.trading.terms import Account

log = logging.getLogger(__name__)
_LAST = "nothing left open"
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class Result:
    findings: list[Finding]
    report: Path


async def round_trip(name: str, tell: Callable[[Finding], None], seconds: float = STEP_SECONDS) -> Result:
    """`name` is an agent's, or an exchange's. `seconds` is how long a step may take."""
    settings = load_settings()
    account, findings = demo_account(settings, name), []
    record = settings.home.data / f"round-trip-{account.exchange}-{account.market}.db"

    def note(finding: Finding) -> None:
        findings.append(Finding(finding.name, finding.status, scrub(finding.message)))
        try:
            tell(findings[-1])
        except OSError as error:  # a terminal that has gone must not keep the trade open
            log.warning("A step could not be shown: %s", error)

    is_demo = await require_demo(settings, account)
    with _alone(settings, record), _interruptions() as interrupted:
        note(is_demo)
        run, orders = _Run(settings, account, record, note, interrupted, seconds), []
        if record.exists():  # its run was killed, or the exchange was down
            orders += await run.once(trade=False)
        if not record.exists():
            orders += await run.once(trade=True)
        return Result(findings, write_report(settings, account, findings, orders))


@dataclass(frozen=True, slots=True)
class _Run:
    settings: Settings
    account: Account
    record: Path
    note: Callable[[Finding], None]
    interrupted: asyncio.Event
    seconds: float

    async def once(self, *, trade: bool) -> list[str]:
        """The record is its own, and stays until the exchange shows nothing of it."""
        with closing(Database(self.record, SystemClock())) as db:
            async with open_venue(self.settings, self.account.place) as (_, venue):
                witness = Witness(venue, db)
                try:
                    await self._with_broker(db, witness, trade=trade)
                finally:
                    last = await _swept(witness, self.seconds, _LAST if trade else "an earlier round trip")
                    self.note(last)
            orders = order_log(db)
        if last.status != "fail":
            for path in self.record.parent.glob(f"{self.record.name}*"):
                path.unlink()
        return orders

    async def _with_broker(self, db: Database, witness: Witness, *, trade: bool) -> None:
        async with AsyncExitStack() as running:
            supervisor = Supervisor(db)
            running.push_async_callback(supervisor.close)
            trip = Trip(Markets(self.settings, db, supervisor), self.account, witness, self.seconds)
            running.push_async_callback(trip.end_what_is_open, self.note)
            if trade:
                await _until(self.interrupted, trip, self.note)


async def _until(interrupted: asyncio.Event, trip: Trip, note: Callable[[Finding], None]) -> None:
    steps, waiting = asyncio.create_task(trip.run(note)), asyncio.create_task(interrupted.wait())
    try:
        await asyncio.wait((steps, waiting), return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
        was_cut_short = steps.cancel()
    if was_cut_short:
        note(Finding("interrupted", "fail", "It was stopped before its last step, and now closes the trade."))
    else:
        steps.result()


async def _swept(witness: Witness, seconds: float, name: str) -> Finding:
    try:
        return Finding(name, *await witness.sweep(seconds))
    except (UserError, VenueError) as error:
        fix = "Run this again, which closes it first, or close it in the exchange's app."
        found = f"{witness.symbol} MAY STILL BE OPEN on the demo account: {describe(error).rstrip('.')}."
        return Finding(name, "fail", f"{found} {fix}")


@contextmanager
def _interruptions() -> Iterator[asyncio.Event]:
    """Ctrl-C or a kill ends the steps, and never the closing that follows them."""
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()
    for ending in _ENDINGS:
        loop.add_signal_handler(ending, interrupted.set)
    try:
        yield interrupted
    finally:
        for ending in _ENDINGS:
            loop.remove_signal_handler(ending)


@contextmanager
def _alone(settings: Settings, record: Path) -> Iterator[None]:
    with writing(settings.home.root):
        settings.home.create()
        try:
            lock = FileLock(record.with_suffix(".lock")).acquire(blocking=False)
        except Timeout as error:
            raise UserError("Another round trip is under way on this account. Wait for its end.") from error
    with lock:
        yield
