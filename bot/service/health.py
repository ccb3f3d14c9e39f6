"""How old the desk's newest post, price and model answer are, and what is wrong."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from engine.clock import duration_text
from engine.prices import STALE_PRICE_AFTER
from engine.trading.terms import on_exchange
from feeds.voices import is_shown_name

if TYPE_CHECKING:
    from bot.service.runtime import Runtime


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    finding: str
    problem: str | None = None
    agents: tuple[str, ...] = ()  # those whom a problem keeps from trading
    brief: str = ""  # the problem in two words, to stand beside their names


def health(desk: "Runtime") -> list[Check]:
    feeds, agents = _feeds(desk, followed_channels(desk)), _agents(desk, desk.roster.agents)
    return [*feeds, *_groups(desk), *_prices(desk), *_files(desk), *agents, _disk(desk)]


def troubles(desk: "Runtime") -> list[Check]:
    """What is wrong, with what the bot cannot say of itself."""
    bot = Check("Telegram bot", "not connected", desk.connections.get("bot", lambda: None)())
    others = [check for check in (*_groups(desk), *_files(desk), bot) if check.problem]
    return [_titled(desk, check) for check in (*_hindrances(desk, desk.roster.agents), *others)]


def hindrance_of(desk: "Runtime", agent: str) -> str | None:
    return hindrance(_hindrances(desk, [agent]), agent)


def hindrance(problems: Iterable[Check], agent: str) -> str | None:
    """Why an agent that is switched on may still miss a call."""
    return next((check.brief for check in problems if agent in check.agents), None)


def followed_channels(desk: "Runtime") -> list[str]:
    return sorted({one for agent in desk.roster.agents.values() for one in agent.definition.channels})


def _titled(desk: "Runtime", check: Check) -> Check:
    """A channel that is followed by its number is named by its title."""
    kind, _, reference = check.subject.rpartition(" ")
    channel = desk.workspace.posts.channels.find(reference) if reference.startswith("-") else None
    return replace(check, subject=f"{kind} {channel.name}") if channel else check


def _ago(desk: "Runtime", moment: datetime) -> str:
    return f"{duration_text(desk.db.clock.now() - moment)} ago"


def _hindrances(desk: "Runtime", names: Collection[str]) -> list[Check]:
    """Each page of the viewer asks this on the desk's loop, so the posts of a healthy feed are not read."""
    followed = {one for name in names for one in desk.roster.agents[name].definition.channels}
    down = sorted(one for one in followed if desk.workspace.posts.channels.health(one).problem)
    checks = (*_feeds(desk, down), *_prices(desk), *_agents(desk, names), _disk(desk))
    return [check for check in checks if check.problem]


def _disk(desk: "Runtime") -> Check:
    free, problem = desk.home.free_bytes() / 2**30, "entries are blocked" if desk.home.low_on_disk() else None
    return Check("Disk", f"{free:,.1f} GB free", problem, tuple(desk.roster.agents), "disk full")


def _feeds(desk: "Runtime", references: Iterable[str]) -> list[Check]:
    posts, checks = desk.workspace.posts, []
    for reference in references:
        state, channel = posts.channels.health(reference), posts.channels.find(reference)
        newest = next(iter(posts.window(channel.id)), None) if channel else None
        read = f"read {_ago(desk, state.checked_at)}" if state.checked_at else "never read"
        posted = f"last post {_ago(desk, newest.posted_at)}" if newest else "no post yet"
        if state.source:
            read += f" through the {state.source}"
            read += f", up to {state.delay_seconds:g} s late" if state.delay_seconds else ""
        if newest and newest.version == 1 and not newest.context:
            posted += f", seen after {duration_text(max(timedelta(), newest.seen_at - newest.posted_at))}"
        readers = tuple(
            name for name, one in desk.roster.agents.items() if reference in one.definition.channels
        )
        checks.append(Check(f"Feed {reference}", f"{read}, {posted}", state.problem, readers, "feed down"))
    return checks


def _groups(desk: "Runtime") -> list[Check]:
    """A wrong author or topic is no error of Telegram's: the agent would only stay silent."""
    checks = []
    for name, agent in sorted(desk.roster.agents.items()):
        voices, posts = agent.definition.voices, agent.inbox.posts
        unusable = ", ".join(repr(one) for one in voices.authors if is_shown_name(one))
        for reference, topics in voices.topics.items():
            if (group := posts.channels.find(reference)) and group.group:
                where = f" in topic {', '.join(map(str, topics))}" if topics and group.forum else ""
                last = next(iter(posts.window(group.id)), None)
                heard = f"last heard {_ago(desk, last.posted_at)}" if last else "none heard yet"
                checks.append(
                    Check(
                        f"Group {reference} for {name}",
                        f"counts {', '.join(voices.authors)}{where}, {heard}",
                        f"{unusable} is no @name or id, and matches nobody" if unusable else None,
                    )
                )
    return checks


def _prices(desk: "Runtime") -> list[Check]:
    checks = []
    configs = {name: agent.definition.config for name, agent in desk.roster.agents.items()}
    streams = {
        name: f"{'demo ' * (one.mode == 'demo')}{on_exchange(one.market, one.exchange)}"
        for name, one in configs.items()
    }
    for stream in desk.price_health():
        age = None if stream.age_seconds is None else timedelta(seconds=stream.age_seconds)
        stale = "entries are blocked" if age is None or age > STALE_PRICE_AFTER else None
        finding = "none yet" if age is None else f"{duration_text(age)} old"
        users = tuple(name for name, market in streams.items() if stale and market == stream.market)
        checks.append(Check(f"Prices, {stream.market}", finding, stream.problem or stale, users, "no prices"))
    return checks


def _files(desk: "Runtime") -> list[Check]:
    return [Check(f"agent.md of {name}", "not in force", why) for name, why in desk.roster.problems.items()]


def _agents(desk: "Runtime", names: Iterable[str]) -> list[Check]:
    checks = []
    for name in sorted(names):
        agent = desk.roster.agents[name]
        config, tick = agent.definition.config, next(iter(desk.workspace.ticks.latest(name, 1)), None)
        failure = tick.error if tick and agent.state != "stopped" else None
        if not config.uses_model:
            finding = f"last tick {_ago(desk, tick.started_at)}" if tick else "no tick yet"
            checks.append(Check(f"Agent {name}", finding, failure, (name,), "tick failed"))
            continue
        at = desk.db.value("SELECT max(at) FROM model_calls WHERE agent = ?", name)
        called = f"last call {_ago(desk, datetime.fromisoformat(at))}" if at else "no call yet"
        spent = (
            f"{desk.workspace.model_calls.spend_today(name):.2f} of {config.daily_model_budget:.2f} USD today"
        )
        checks.append(Check(f"Model of {name}", f"{called}, {spent}", failure, (name,), "tick failed"))
    return checks
