"""One trade's story, gathered from the record: what lay behind it, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import TypeAdapter

from engine.clock import duration_text
from engine.errors import UserError
from engine.risk.checks import DRIFT_APPLIES_AFTER
from engine.storage import Database, Event
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.views.performance import Point
from feeds.posts import Post
from feeds.store import PostStore
from sessions.agents.directives import Directive, Directives
from sessions.models.calls import ModelCalls
from sessions.ticks.log import Tick, TickLog, ToolCall
from sessions.views.hedging import hedges_in

_STEPS = (
    *("trade_queued", "trade_approved", "zone_awaited", "zone_reached", "trade_opened", "stop_moved"),
    *("trade_added", "entry_withdrawn", "trade_revised", "revision_declined", "targets_fitted", "trim_ended"),
    *("trade_reduced", "alert", "close_queued", "exit_due"),
    *("trade_closed", "trade_cancelled", "trade_failed"),
)
_MOST_REPLIES = 30


class UnknownTrade(UserError):
    pass


@dataclass(frozen=True, slots=True)
class Holding:
    id: str
    symbol: str
    type: str
    side: str
    status: str
    pnl: Decimal | None

    @property
    def label(self) -> str:
        return "grid" if self.type == "grid" else self.side


@dataclass(frozen=True, slots=True)
class Portfolio:
    """As the tick began, so without this trade."""

    equity: Decimal
    daily_pnl: Decimal
    drawdown_pct: Decimal
    exposure: Decimal
    price: Decimal | None  # of the traded symbol
    holdings: Sequence[Holding]
    blocks: Sequence[str]


@dataclass(frozen=True, slots=True)
class Seen:
    post: Post
    new: bool


@dataclass(frozen=True, slots=True)
class Sequel:
    """Something that the channel did with the source post after the decision."""

    kind: Literal["edited", "deleted", "reply", "repost"]
    post: Post


@dataclass(frozen=True, slots=True)
class Story:
    trade: Executor
    tick: Tick | None
    decided_by: str  # a model's name, "rules", "an MCP client" or "the owner"
    post: Post | None  # as it read then
    parent: Post | None  # the post that it answers
    directive: Directive | None
    portfolio: Portfolio | None
    window: Sequence[Seen]  # the other posts, newest first
    doubts: Sequence[str]  # the agent's own sentences
    cautions: Sequence[str]  # the desk's
    checks: Sequence[str]
    calls: Sequence[ToolCall]  # all of that tick's
    steps: Sequence[Event]
    sequels: Sequence[Sequel]
    closing_post: Post | None
    dump: str | None  # the name of the status file

    @property
    def by_hand(self) -> bool:
        return self.trade.source is not None and self.trade.source.by_owner

    @property
    def stops(self) -> list[Point]:
        """Each place that its stop has had since it opened, with when it was put there."""
        found: list[Point] = []
        for step in self.steps:
            stop = (step.data["trade"] if step.kind == "trade_opened" else step.data).get("stop_loss")
            if stop and not (found and found[-1][1] == Decimal(stop)):
                found.append((step.at if found else self.trade.opened_at or step.at, Decimal(stop)))
        return found

    def as_json(self) -> dict[str, Any]:
        """For `to_json`."""
        tick = self.tick and {
            name: getattr(self.tick, name)
            for name in ("id", "session", "number", "origin", "started_at", "decision", "text", "reasoning")
        }
        trade = self.trade
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return parts | {
            "trade": trade.as_trade(),
            "orders": trade.orders,
            "follow_ups": trade.revisions,
            "tick": tick,
        }


def trade_story(db: Database, trade_id: str) -> Story:
    """Only reads. Raises UnknownTrade."""
    trade = _find(Ledger(db), trade_id)
    posts, ticks, source = PostStore(db), TickLog(db), trade.source
    tick = None if trade.tick_id is None else ticks.get(trade.tick_id)
    post = posts.version(source.version_id) if source and source.version_id else None
    facts = tick.facts if tick else {}
    shown = [Seen(posts.version(one), one in facts["new_posts"]) for one in facts.get("posts", ())]
    steps, decided_by = _steps(db, trade), _decided_by(db, tick)
    # The rules decider's note is the post itself, so any hedging in it is the channel's.
    words = () if decided_by in ("rules", "the owner") else (trade.note, tick.text if tick else "")
    calls = ticks.calls_on(trade.id)
    closers = [
        call.version_id for call in calls if trade.close_note and call.args["note"] == trade.close_note
    ]
    return Story(
        trade=trade,
        tick=tick,
        decided_by=decided_by,
        post=post,
        parent=_parent_then(posts, post, trade.created_at),
        directive=Directives(db).get(source.directive_id) if source and source.directive_id else None,
        portfolio=_portfolio(facts, trade.symbol) if facts else None,
        window=[seen for seen in shown if seen.post != post],
        doubts=list(dict.fromkeys(doubt for text in words for doubt in hedges_in(text))),
        cautions=_cautions(trade, tick, post, shown),
        checks=next(filter(None, (one.data.get("checks") for one in steps)), []),
        calls=ticks.calls(tick.id) if tick else [],
        steps=steps,
        sequels=_sequels(db, posts, post) if post else [],
        closing_post=next((posts.version(version) for version in closers if version), None),
        dump=db.value("SELECT name FROM dumps WHERE id = ?", tick.dump_id) if tick else None,
    )


def _find(ledger: Ledger, typed: str) -> Executor:
    bare = typed.strip().lstrip("#")
    for spelling in (bare, bare.upper(), bare.lower(), f"T{bare}"):
        if trade := ledger.find(spelling):
            return trade
    raise UnknownTrade(f"There is no trade {typed[:40]!r}. `signaldesk status` lists them.")


def _decided_by(db: Database, tick: Tick | None) -> str:
    if tick is None:
        return "the owner"
    if tick.origin == "mcp":
        return "an MCP client"
    usage = ModelCalls(db).usage(tick.id)
    return usage["model"] if usage else "rules"


def _steps(db: Database, trade: Executor) -> list[Event]:
    # Quotes inside a JSON string are escaped, so nobody's text can match this.
    rows = db.rows(
        "SELECT * FROM events WHERE agent IN (SELECT value FROM json_each(?)) "
        "AND kind IN (SELECT value FROM json_each(?)) AND instr(data, ?) ORDER BY +seq",
        *([name for name, _, _ in db.names_of(trade.agent)], _STEPS, f'"trade_id": "{trade.id}"'),
    )
    return [Event.from_row(row) for row in rows]


def _parent_then(posts: PostStore, post: Post | None, then: datetime) -> Post | None:
    parent = posts.parent(post) if post else None
    versions = posts.versions(parent.channel.id, parent.number) if parent else []
    return next((version for version in reversed(versions) if version.seen_at <= then), None)


def _portfolio(facts: dict[str, Any], symbol: str) -> Portfolio:
    risk, price = facts["risk_state"], facts["market_data"].get(symbol, {}).get("price")
    return Portfolio(
        equity=Decimal(risk["equity"]),
        daily_pnl=Decimal(risk["daily_pnl"]),
        drawdown_pct=Decimal(risk["drawdown_pct"]),
        exposure=Decimal(risk["total_exposure"]),
        price=price and Decimal(price),
        holdings=TypeAdapter(list[Holding]).validate_python(facts["executors"]),
        blocks=[block["reason"] for block in risk["blocks"]],
    )


def _cautions(trade: Executor, tick: Tick | None, post: Post | None, shown: list[Seen]) -> list[str]:
    found = []
    if trade.source and trade.source.unchecked:
        found.append("Its numbers were read from a picture, and could not be checked.")
    elif trade.source and trade.source.flagged:
        found.append(f"The post's text does not name {trade.symbol}.")
    if post and (age := trade.created_at - post.posted_at) > DRIFT_APPLIES_AFTER:
        found.append(f"The post was {duration_text(age)} old.")
    if post and post.edited:
        found.append("The post had been changed before the decision.")
    if post and tick and all(seen.post != post for seen in shown):
        found.append("This version of the post was not in the status that the agent read first.")
    if tick and tick.error:
        found.append(f"The tick failed after this order: {tick.error}")
    return found


def _sequels(db: Database, posts: PostStore, source: Post) -> list[Sequel]:
    channel = source.channel.id
    replies = db.rows(
        "SELECT id FROM post_versions WHERE channel_id = ?1 AND number > ?2 AND reply_to = ?2 AND latest "
        "ORDER BY number LIMIT ?3",
        *(channel, source.number, _MOST_REPLIES),
    )
    sequels = [
        *(
            Sequel("deleted" if version.change == "deleted" else "edited", version)
            for version in posts.versions(channel, source.number)
            if version.version > source.version and (version.edited or version.change == "deleted")
        ),
        *(Sequel("reply", posts.version(row["id"])) for row in replies),
        *(Sequel("repost", repost) for repost in posts.reposts(channel, source.number)),
    ]
    return sorted(sequels, key=lambda sequel: sequel.post.version_id)
