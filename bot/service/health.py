"""How old the desk's newest post, price and model answer are, and what is wrong."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.service.runtime import Runtime
from engine.clock import duration_text
from engine.prices import STALE_PRICE_AFTER
from feeds.voices import is_shown_name


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    finding: str
    problem: str | None = None


def health(desk: Runtime) -> list[Check]:
    free = desk.home.free_bytes() / 2**30
    disk = Check("Disk", f"{free:,.1f} GB free", "entries are blocked" if desk.home.low_on_disk() else None)
    return [*_feeds(desk), *_groups(desk), *_prices(desk), *_agents(desk), disk]


def followed_channels(desk: Runtime) -> list[str]:
    return sorted({one for agent in desk.roster.agents.values() for one in agent.definition.channels})


def _ago(desk: Runtime, moment: datetime) -> str:
    return f"{duration_text(desk.db.clock.now() - moment)} ago"


def _feeds(desk: Runtime) -> list[Check]:
    posts, checks = desk.workspace.posts, []
    for reference in followed_channels(desk):
        state, channel = posts.channels.health(reference), posts.channels.find(reference)
        newest = next(iter(posts.window(channel.id)), None) if channel else None
        read = f"read {_ago(desk, state.checked_at)}" if state.checked_at else "never read"
        posted = f"last post {_ago(desk, newest.posted_at)}" if newest else "no post yet"
        if state.source:
            read += f" through the {state.source}"
            read += f", up to {state.delay_seconds:g} s late" if state.delay_seconds else ""
        if newest and newest.version == 1 and not newest.context:
            posted += f", seen after {duration_text(max(timedelta(), newest.seen_at - newest.posted_at))}"
        checks.append(Check(f"Feed {reference}", f"{read}, {posted}", state.problem))
    return checks


def _groups(desk: Runtime) -> list[Check]:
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


def _prices(desk: Runtime) -> list[Check]:
    checks = []
    for stream in desk.price_health():
        age = None if stream.age_seconds is None else timedelta(seconds=stream.age_seconds)
        stale = "entries are blocked" if age is None or age > STALE_PRICE_AFTER else None
        finding = "none yet" if age is None else f"{duration_text(age)} old"
        checks.append(Check(f"Prices, {stream.market}", finding, stream.problem or stale))
    return checks


def _agents(desk: Runtime) -> list[Check]:
    checks = [Check(f"agent.md of {name}", "not in force", why) for name, why in desk.roster.problems.items()]
    for name, agent in sorted(desk.roster.agents.items()):
        config, tick = agent.definition.config, next(iter(desk.workspace.ticks.latest(name, 1)), None)
        failure = tick.error if tick and agent.state != "stopped" else None
        if not config.uses_model:
            finding = f"last tick {_ago(desk, tick.started_at)}" if tick else "no tick yet"
            checks.append(Check(f"Agent {name}", finding, failure))
            continue
        at = desk.db.value("SELECT max(at) FROM model_calls WHERE agent = ?", name)
        called = f"last call {_ago(desk, datetime.fromisoformat(at))}" if at else "no call yet"
        spent = (
            f"{desk.workspace.model_calls.spend_today(name):.2f} of {config.daily_model_budget:.2f} USD today"
        )
        checks.append(Check(f"Model of {name}", f"{called}, {spent}", failure))
    return checks
