"""The two things that can be judged: an agent replayed on history, and a running agent's own record."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries
from engine.errors import UserError
from engine.home import Home
from engine.storage import Database, kinds
from engine.trading.costs import Costs
from engine.trading.ledger import Ledger
from engine.views.performance import Point
from feeds.posts import Post
from feeds.store import PostStore
from sessions.agents.config import AgentConfig, Definition
from sessions.deciders import Decider
from sessions.deciders.pool import DeciderPool
from sessions.replays.replay import History, Replay
from sessions.verdict.calls import find_signals, posts_of
from sessions.verdict.one_account import without_guards
from sessions.verdict.ways import Case
from sessions.workspace import Workspace

_ENTRY_WAITS_HOURS = Decimal(72)  # as a new agent's does: most limit entries fill after the first hours


def history_case(
    definition: Definition,
    history: History,
    now: datetime,
    *,
    both_ways: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> Case:
    """Only a model has to be `replayed` before it is judged."""
    posts, config = posts_of(history.heard_by(definition)), definition.config
    if both_ways and config.entry_expiry_hours is None:
        config = config.model_copy(update={"entry_expiry_hours": _ENTRY_WAITS_HOURS})
    signals = find_signals(posts, config.aliases, progress)
    return Case(history.channel.title, "history", config, posts, signals, (), (), now, False, both_ways)


async def replayed(
    case: Case,
    definition: Definition,
    history: History,
    series: Mapping[str, CandleSeries],
    costs: Costs,
    delay: timedelta,
    *,
    home: Home | None = None,
    decider: Callable[[Workspace], Decider] = DeciderPool,
    progress: Callable[[float], None] = lambda share: None,
) -> Case:
    """The agent runs free of guards, which would judge the owner's limits and not the channel."""
    unguarded = replace(definition, config=without_guards(definition.config))
    run = Replay(
        unguarded, series, history, home=home, costs=costs, delay=delay, decider=decider, as_live=True
    )
    with closing(run):
        result = await run.run(progress)
        bill = _bill(run.db, definition.name, "paper")
    skips = {(history.channel.label, number): reason for number, reason in result.skipped.items()}
    return replace(case, trades=result.trades, bill=bill, has_run=True, skips=skips)


def record_case(db: Database, name: str) -> Case:
    """Its trades and model bill in its current mode, and the posts that arrived since it first followed."""
    stored = db.value("SELECT config FROM agents WHERE id = ? AND session NOT NULL", name)
    if stored is None:
        raise UserError(f"No agent named {name[:60]!r} has run. `signaldesk agent list` shows the agents.")
    config = AgentConfig.model_validate_json(stored)
    heard = PostStore(db).heard_by(Definition(name, config, "").voices)
    posts = [post for post in _versions(db, name) if not post.channel.group or heard.get(*post.key)]
    trades = [one for one in Ledger(db).everything(name) if one.mode == config.mode and one.quantity]
    signals, bill = find_signals(posts, config.aliases), _bill(db, name, config.mode)
    news = [post for post in posts if not post.context]
    skipped = (event.facts(kinds.Skip) for event in db.latest_events(name, "skip", -1))
    skips = {(one.channel, one.post_id): one.reason for one in skipped}
    return Case(name, "record", config, news, signals, trades, bill, db.clock.now(), skips=skips)


def _versions(db: Database, agent: str) -> Sequence[Post]:
    """Posts from before it followed are context, however they were edited later."""
    rows = db.rows(
        "SELECT version.id, min(follows.history) AS history FROM follows "
        "JOIN channel_references AS named USING (reference) "
        "JOIN post_versions AS version ON version.channel_id = named.channel_id "
        "WHERE follows.agent = ? GROUP BY version.id ORDER BY version.id",
        agent,
    )
    store, older, versions = PostStore(db), set(), []
    for row in rows:
        post = store.version(row["id"])
        if post.context or post.version_id <= row["history"]:
            older.add(post.key)
        versions.append(replace(post, context=post.key in older))
    return versions


def _bill(db: Database, agent: str, mode: str) -> list[Point]:
    rows = db.rows(
        "SELECT call.at, call.charge FROM model_calls AS call JOIN ticks ON ticks.id = call.tick_id "
        "JOIN sessions ON sessions.agent = ticks.agent AND sessions.number = ticks.session "
        "WHERE call.agent = ? AND sessions.mode = ? ORDER BY call.id",
        *(agent, mode),
    )
    return [(datetime.fromisoformat(at), Decimal(charge)) for at, charge in rows]
