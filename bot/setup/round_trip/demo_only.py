"""Makes sure that a round trip cannot reach real money."""

from dataclasses import replace
from urllib.parse import urlsplit

from bot.settings import Settings
from bot.setup.exchange_checks import open_venue
from bot.setup.findings import CHECK_SECONDS, Finding, answered_within
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import Rejected, VenueError
from engine.money import ZERO
from engine.secrets import describe
from engine.trading.terms import Account
from sessions.agents.config import AgentConfig, Definition
from sessions.agents.file import agent_in_home

_AGENT = "round-trip"
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
_REFUSAL = "A round trip is never made with real money."


def demo_account(settings: Settings, name: str) -> Account:
    """The exchange, market and coins of the agent. A paper agent's are tried on the demo account."""
    agents = settings.home.agent_names()
    if name in agents:
        agent = agent_in_home(settings.home, name, settings.defaults)
    elif name.lower() in EXCHANGES:
        agent = Definition(name, AgentConfig(exchange=name, market="futures"), "", settings.defaults)
    else:
        choices = ", ".join([*agents, *EXCHANGES])
        raise UserError(f"There is no agent or exchange {name[:60]!r}. Choose from: {choices}.")
    exchange = EXCHANGES[agent.config.exchange]
    if agent.config.mode == "live":
        raise UserError(
            f"{name} is `mode: live`. {_REFUSAL} "
            f"Name a demo agent, or the exchange: `--trade {exchange.name}`."
        )
    if problem := exchange.live_problem(agent.config.market):
        raise UserError(problem)
    return replace(agent.account(), agent=_AGENT, mode="demo", min_daily_volume=ZERO)


async def require_demo(settings: Settings, account: Account) -> Finding:
    exchange = EXCHANGES[account.exchange]
    names, where = exchange.key_names(demo=True), f"{exchange.title}'s {exchange.demo_title}"
    keys = settings.exchange_keys("demo", exchange.name)
    if list(keys) != names or not all(keys.values()):
        raise UserError(f"Set {' and '.join(names)} in .env, from {where}. {_REFUSAL}")
    key = f"{exchange.name.upper()}_DEMO_API_KEY"
    real_key = f"{key} is a real account's key. {_REFUSAL} Make a key on {where}, and set that."
    live = settings.exchange_keys("live", exchange.name)[key.replace("_DEMO", "")]
    if _spelling(keys[key]) == _spelling(live):
        raise UserError(f"{real_key} It must differ from {key.replace('_DEMO', '')}.")
    url = settings.exchange_url
    if url and _is_on_this_machine(url):
        message = f"EXCHANGE_URL leads to this machine, so what answers may not be {where}."
        return Finding("demo account", "warn", message)
    try:
        async with (
            open_venue(settings, account.place._replace(mode="live"), keys_of="demo") as (_, venue),
            answered_within(CHECK_SECONDS, exchange.title),
        ):
            is_real = (await venue.account()).can_trade
    except (UserError, VenueError) as error:
        # Without EXCHANGE_URL, orders can only go to the demo's own address.
        if url and not (isinstance(error, Rejected) and error.reason == "key"):
            raise UserError(
                f"EXCHANGE_URL may lead to a real account, and that could not be ruled out: "
                f"{describe(error).rstrip('.')}. {_REFUSAL} Remove EXCHANGE_URL, or try again."
            ) from error
        is_real = False
    if is_real:
        raise UserError(f"{real_key} {exchange.title} takes it for real trading.")
    return Finding("demo account", "ok", f"Orders go to {where}.")


def _is_on_this_machine(url: str) -> bool:
    """A simulator has one address for both accounts, so asking it would tell nothing."""
    return urlsplit(url).hostname in _THIS_MACHINE


def _spelling(key: str | None) -> str:
    return (key or "").lower().removeprefix("0x")
