"""Checks that need no network."""

import os
import shlex
from collections.abc import Iterator

from bot.locations import env_files, read_env
from bot.settings import Settings, revealed
from bot.setup.findings import Finding
from bot.web.access import Access
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.home import LOW_DISK_BYTES, Home
from engine.trading.terms import on_exchange
from sessions.agents.config import Definition
from sessions.agents.file import agent_in_home
from sessions.models.prices import price_text
from sessions.models.providers import provider_of, providers_in

_SECRET_ENDINGS = ("_TOKEN", "_KEY", "_SECRET", "_HASH", "_PASSPHRASE")


def read_agents(settings: Settings) -> tuple[list[Definition], list[Finding]]:
    agents, findings = [], []
    for name in settings.home.agent_names():
        try:
            agent = agent_in_home(settings.home, name, settings.defaults)
        except UserError as error:
            findings.append(Finding(f"agent {name}", "fail", str(error)))
        else:
            agents.append(agent)
            findings.append(_agent_finding(settings, agent))
    return agents, findings or [Finding("agents", "warn", "There is no agent. Run `signaldesk init`.")]


def _agent_finding(settings: Settings, agent: Definition) -> Finding:
    name, config = f"agent {agent.name}", agent.config
    if config.mode != "paper" and (problem := EXCHANGES[config.exchange].live_problem(config.market)):
        return Finding(name, "fail", problem)
    missing = [
        key for key, value in settings.exchange_keys(config.mode, config.exchange).items() if not value
    ]
    if config.mode == "live" and not settings.signaldesk_allow_live:
        missing.append("SIGNALDESK_ALLOW_LIVE")
    if config.mode != "paper" and missing:
        return Finding(name, "fail", f"`mode: {config.mode}` needs {', '.join(missing)}. Set that in .env.")
    if agent.require_source and not agent.channels:
        return Finding(name, "warn", "It follows no channel. Set `channels` in its agent.md.")
    is_free = provider_of(providers_in(settings), config).is_free
    price = f" {price_text(config, is_free=is_free)}" if config.uses_model else ""
    market = on_exchange(config.market, config.exchange)
    return Finding(name, "ok", f"{config.mode}, {market}, decided by `{config.decider}`.{price}")


def check_permissions(home: Home) -> Iterator[Finding]:
    holders = [
        path for path in env_files(home) if any(key.endswith(_SECRET_ENDINGS) for key in read_env(path))
    ]
    private = dict.fromkeys(holders, 0o600) | {home.data: 0o700, home.telegram_session: 0o600}
    exposed = [path for path in private if path.exists() and path.stat().st_mode & 0o077]
    for path in exposed:
        fix = f"chmod {private[path]:o} {shlex.quote(str(path))}"
        yield Finding("permissions", "fail", f"Other users have access to {path}. Run: {fix}")
    if not exposed:
        yield Finding("permissions", "ok", "No other user has access to a key or the login.")


def check_viewer(settings: Settings) -> Iterator[Finding]:
    try:
        Access(settings.signaldesk_web_host, token=revealed(settings.signaldesk_web_token))
    except UserError as error:
        yield Finding("viewer", "fail", str(error))


def check_disk(home: Home) -> Finding:
    if not home.root.is_dir():
        return Finding("disk", "fail", f"There is no folder {home.root}. Run `signaldesk init`.")
    for folder in (home.root, home.data):
        if folder.exists() and not os.access(folder, os.W_OK):
            return Finding("disk", "fail", f"{folder} cannot be written. Run this as the user who owns it.")
    free = f"{home.free_bytes() // 2**20:,} MB are free at {home.root}."
    if home.low_on_disk():
        return Finding("disk", "fail", f"{free} Entries stop below {LOW_DISK_BYTES // 2**20} MB. Free some.")
    return Finding("disk", "ok", free)
