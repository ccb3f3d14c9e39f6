"""Runs every check at once, each with a time limit."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from bot.settings import Settings, load_settings
from bot.setup.account import open_account
from bot.setup.bot_checks import check_admin, check_token
from bot.setup.exchange_checks import check_clock, check_exchange, check_keys
from bot.setup.findings import CHECK_SECONDS, Finding, answered_within
from bot.setup.local_checks import check_disk, check_permissions, check_viewer, read_agents
from bot.setup.model_check import ModelRetiring, ModelUnproven, check_config
from bot.setup.preview_check import check_without_login
from bot.setup.running_desk import desk_health
from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.prices import Market
from engine.secrets import scrub
from engine.trading.terms import on_exchange
from feeds.errors import FeedError
from sessions.agents.config import AgentConfig, Definition
from sessions.models.providers import fallback_of, provider_of, providers_in


async def examine(seconds: float = CHECK_SECONDS) -> list[Finding]:
    try:
        settings = load_settings()
    except UserError as error:
        rest = Finding("the rest", "skip", "The other checks need the settings.")
        return [Finding("settings", "fail", scrub(str(error))), rest]
    agents, files = read_agents(settings)
    doctor = _Doctor(settings, agents, seconds)
    keys = (check_keys(settings, [agent.account() for agent in agents], seconds, name) for name in EXCHANGES)
    groups = await asyncio.gather(doctor.bot(), doctor.models(), doctor.exchange(), *keys, doctor.feeds())
    return [
        Finding("settings", "ok", f"They are valid. The home is {settings.home.root}."),
        *check_viewer(settings),
        *files,
        *(finding for group in groups for finding in group),
        *check_permissions(settings.home),
        check_disk(settings.home),
    ]


async def _finding(name: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(name, "ok", scrub(await check))
    except (UserError, FeedError) as error:
        return Finding(
            name, "warn" if isinstance(error, ModelRetiring | ModelUnproven) else "fail", scrub(str(error))
        )


class _Doctor:
    def __init__(self, settings: Settings, agents: Sequence[Definition], seconds: float) -> None:
        self._settings = settings
        self._agents = agents
        self._seconds = seconds
        self._channels = sorted({reference for agent in agents for reference in agent.channels})

    async def bot(self) -> list[Finding]:
        settings, seconds = self._settings, self._seconds
        token, *admins = await asyncio.gather(
            _finding("token", check_token(settings, seconds)),
            *(_finding("admins", check_admin(settings, one, seconds)) for one in settings.telegram_admin_ids),
        )
        if not admins:
            return [token, Finding("admins", "fail", "Nobody may use the bot. Pair with `signaldesk init`.")]
        if token.status == "fail" and all(admin.message == token.message for admin in admins):
            return [token, Finding("admins", "skip", "They cannot be checked until the token works.")]
        return [token, *admins]

    async def models(self) -> list[Finding]:
        providers, users, configs = providers_in(self._settings), defaultdict(list), {}
        for agent in (one for one in self._agents if one.config.uses_model):
            for role, config in (
                ("model", agent.config),
                ("fallback model", fallback_of(providers, agent.config)),
            ):
                if config and config.uses_model:
                    key = role, provider_of(providers, config), config.model, config.images, config.effort
                    users[key].append(agent.name)
                    configs[key] = config
        named = {f"{key[0]} of {', '.join(agents)}": configs[key] for key, agents in users.items()}
        if not named and not self._settings.anthropic_api_key:
            return [Finding("model", "skip", "There is no key, and no agent needs one.")]
        return await asyncio.gather(
            *(
                _finding(name, check_config(self._settings, config, self._seconds))
                for name, config in (named or {"model": AgentConfig()}).items()
            )
        )

    async def exchange(self) -> list[Finding]:
        settings, seconds = self._settings, self._seconds
        wanted: dict[tuple[str, Market, bool], set[str]] = defaultdict(set)
        for agent in self._agents:
            config = agent.config
            wanted[config.exchange, config.market, config.mode == "demo"].update(agent.symbols)
        wanted = wanted or {(DEFAULT_EXCHANGE, "spot", False): set(settings.defaults.whitelist)}
        checks = [
            _finding(
                f"exchange {'demo ' if demo else ''}{on_exchange(market, exchange)}",
                check_exchange(settings, market, symbols, seconds, demo=demo, exchange=exchange),
            )
            for (exchange, market, demo), symbols in wanted.items()
        ]
        markets = {exchange: market for exchange, market, _ in reversed(wanted)}
        clocks = (check_clock(settings, market, seconds, exchange) for exchange, market in markets.items())
        return await asyncio.gather(*checks, *clocks)

    async def feeds(self) -> list[Finding]:
        try:
            health = await asyncio.to_thread(desk_health, self._settings.home, self._seconds)
        except UserError as error:
            return [Finding("desk", "fail", f"{error} If it stays silent, restart it.")]
        if health is not None:
            return list(self._from_desk(health))
        login, by_account = await self._through_account()
        # The desk turns to the web preview only with no login, so it is tried only then.
        settings = self._settings.model_copy(update={"telegram_web_url": None} if by_account else {})
        by_bot = await self._each_channel(lambda one: check_without_login(settings, one, self._seconds))
        ways = zip(by_account or by_bot, by_bot, strict=True)
        channels = [next((way for way in both if way.status == "ok"), both[0]) for both in ways]
        return [Finding("desk", "skip", "It is not running. `signaldesk run` starts it."), login, *channels]

    async def _each_channel(self, check: Callable[[str], Awaitable[str]]) -> list[Finding]:
        return await asyncio.gather(*(_finding(f"channel {one}", check(one)) for one in self._channels))

    async def _through_account(self) -> tuple[Finding, list[Finding]]:
        if self._settings.cc_telegram_api_id is None:
            return Finding(
                "login",
                "skip",
                "No account is set up, so channels arrive through the bot or the web preview.",
            ), []
        try:
            async with open_account(self._settings, self._channels, self._seconds) as account:

                async def check(reference: str) -> str:
                    async with answered_within(self._seconds, "Telegram"):
                        return await account.check_channel(reference)

                found = await self._each_channel(check)
        except UserError as error:
            return Finding("login", "fail", scrub(str(error))), []
        return Finding("login", "ok", f"Logged in as {account.name}."), found

    def _from_desk(self, health: dict[str, Any]) -> Iterator[Finding]:
        yield Finding("desk", "ok", "It is running, so what it holds is as it reports.")
        for name, part, wanted in (
            ("polling", "bot", self._settings.telegram_bot_token),
            ("login", "account", self._settings.cc_telegram_api_id),
        ):
            if report := health.get(part):
                yield _reported(name, report["problem"])
            elif wanted:
                yield Finding(
                    name, "skip", "The desk does not report on it, but its channels show any fault."
                )
        for reference, feed in sorted(health["feeds"].items()):
            way = f" It reads it through the {feed['source']}." if feed.get("source") else ""
            yield _reported(f"channel {reference}", feed["problem"], way)
        for stream in health["prices"]:
            yield _reported(f"prices {stream['market']}", stream["problem"])


def _reported(name: str, problem: str | None, remark: str = "") -> Finding:
    if problem is None:
        return Finding(name, "ok", f"The desk reports no problem.{remark}")
    fix = "If that names no fix, stop the desk and run this again, which tests it directly."
    return Finding(name, "fail", f"The desk reports: {problem.rstrip('.')}. {fix}")
