"""Asks an exchange for its time and its symbols, and tries the owner's keys. Nothing here places an order."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from bot.regions import naming_another
from bot.settings import Settings
from bot.setup.findings import Finding, answered_within
from engine.clock import SystemClock
from engine.errors import MarketDataError, UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.exchange import Exchange, ExchangePrices, RegionBlocked
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import Venue, VenueError
from engine.live.preflight import preflight
from engine.prices import Market
from engine.secrets import scrub
from engine.trading.terms import MODES, Account, Mode, Place, on_exchange

_NOTABLE_DRIFT = timedelta(seconds=1)
_HARMFUL_DRIFT = timedelta(seconds=30)


async def check_exchange(
    settings: Settings,
    market: Market,
    symbols: Collection[str],
    seconds: float,
    *,
    demo: bool,
    exchange: str = DEFAULT_EXCHANGE,
) -> str:
    asked = EXCHANGES[exchange]
    prices = asked.prices(market, SystemClock(), settings.exchange_url, demo=demo)
    try:
        async with naming_another(settings, exchange), answered_within(seconds, asked.title):
            await prices.load()
    except RegionBlocked:
        raise  # it names its own fix
    except MarketDataError as error:
        place = "EXCHANGE_URL" if settings.exchange_url else "this machine's network"
        raise UserError(f"{error}. Check {place}.") from error
    finally:
        await prices.close()
    missing = sorted(symbol for symbol in symbols if not asked.resolve(symbol, prices.listed()))
    lacks = f" Not listed there, so not traded: {', '.join(missing)}." if missing else ""
    return f"{asked.title} answers, and serves prices to this region.{lacks}"


async def check_keys(
    settings: Settings, accounts: Collection[Account], seconds: float, exchange: str = DEFAULT_EXCHANGE
) -> list[Finding]:
    """A start's checks for each agent that sends orders. A pair of keys that none uses is only tried."""
    keys = {mode: settings.exchange_keys(mode, exchange) for mode in MODES}
    users: list[tuple[str, Mode, Account | None]] = [
        (f"keys of {account.agent}", account.mode, account)
        for account in accounts
        if account.mode != "paper" and account.exchange == exchange
    ]
    for mode in ("live", "demo"):
        if all(keys[mode] != keys[used] for _, used, _ in users):
            users.append((on_exchange(f"{mode} keys", exchange), mode, None))

    async def finding(name: str, mode: Mode, account: Account | None) -> Finding:
        try:
            notes = await _try_keys(settings, EXCHANGES[exchange], mode, account, seconds)
        except (MarketDataError, UserError, VenueError) as error:
            message = f"{str(error).rstrip('.')}. Tried with {' and '.join(keys[mode])}."
            return Finding(name, "fail" if account else "warn", scrub(message))
        risky = any(note.startswith("Warning") for note in notes)
        accepted = f"{EXCHANGES[exchange].title} accepts the keys."
        return Finding(name, "warn" if risky else "ok", " ".join([accepted, *notes]))

    return await asyncio.gather(*(finding(*user) for user in users if all(keys[user[1]].values())))


async def _try_keys(
    settings: Settings, exchange: Exchange, mode: Mode, account: Account | None, seconds: float
) -> list[str]:
    market = account.market if account else exchange.live_markets[0]
    async with (
        open_venue(settings, Place(mode, market, exchange.name)) as (prices, venue),
        answered_within(seconds, exchange.title),
    ):
        if account is None:
            facts = await venue.account()
            withdraws = facts.can_withdraw and "this key can withdraw funds. Turn withdrawals off."
            return [f"Warning: {one}" for one in (withdraws, facts.problem) if one]
        await prices.load()
        # The cash may be in open positions, so a low balance is shown and is no failure.
        return await preflight(venue, account, prices.listed() or (), holding=True)


@asynccontextmanager
async def open_venue(
    settings: Settings, place: Place, *, keys_of: Mode | None = None
) -> AsyncIterator[tuple[ExchangePrices, Venue]]:
    exchange = EXCHANGES[place.exchange]
    prices = exchange.prices(place.market, SystemClock(), settings.exchange_url, demo=place.mode == "demo")
    venue = exchange.venue(
        prices, list(settings.exchange_keys(keys_of or place.mode, exchange.name).values())
    )
    async with AsyncExitStack() as opened:
        opened.push_async_callback(prices.close)
        opened.push_async_callback(venue.close)
        yield prices, venue


async def check_clock(
    settings: Settings, market: Market, seconds: float, exchange: str = DEFAULT_EXCHANGE
) -> Finding:
    clock, title, name = SystemClock(), EXCHANGES[exchange].title, on_exchange("clock", exchange)
    prices = EXCHANGES[exchange].prices(market, clock, settings.exchange_url)
    try:
        async with answered_within(seconds, title):
            asked, theirs, answered = clock.now(), await prices.server_time(), clock.now()
    except (MarketDataError, UserError):
        return Finding(name, "skip", f"{title} did not give its time.")
    finally:
        await prices.close()
    # Its time was read somewhere between the two, so a slow line is not taken for a wrong clock.
    drift = max(asked - theirs, theirs - answered)
    if drift <= _NOTABLE_DRIFT:
        return Finding(name, "ok", f"It agrees with {title}'s.")
    return Finding(
        name,
        "fail" if drift > _HARMFUL_DRIFT else "warn",
        f"It is {drift.total_seconds():.0f} s {'ahead of' if asked > theirs else 'behind'} {title}'s, so the "
        "age of posts is misjudged. Turn on network time; on Linux: sudo timedatectl set-ntp true",
    )
