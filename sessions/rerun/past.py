"""The posts and positions of a stored tick, as they stood then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import takewhile
from typing import Any

from engine.money import ZERO
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from feeds.channels import FeedHealth
from feeds.posts import Post
from feeds.store import PostStore
from sessions.agents.config import Definition
from sessions.ticks.inbox import Batch, ChannelView, Inbox
from sessions.ticks.log import Tick
from sessions.toolbox.sources import Sources
from sessions.workspace import Workspace


class PastLedger(Ledger):
    """The executors that the tick's status showed, and those that a rerun has queued. It writes nothing."""

    def __init__(self, workspace: Workspace, tick: Tick) -> None:
        self.db = workspace.db
        self._forget()
        self._tick = tick
        self._today = workspace.engine.ledger
        self._cache = {shown["id"]: self._as_shown(shown) for shown in tick.facts["executors"]}
        self._queued: list[Executor] = []

    def _as_shown(self, shown: Mapping[str, Any]) -> Executor:
        """Today's row, less what has happened to it since."""
        today, then = self._today.get(shown["id"]), self._tick.started_at
        orders = (
            replace(order, fills=tuple(fill for fill in order.fills if fill.at <= then))
            for order in today.orders
            if order.created_at <= then
        )
        revisions = (one for one in today.revisions if one.at and one.at < then)
        return replace(
            today,
            status=shown["status"],
            closing="closed" if shown["close_note"] else None,
            waiting_for=self._tick.facts.get("waiting_for", {}).get(today.id),
            stop_loss=Decimal(str(shown["stop_loss"])) if shown["stop_loss"] else None,
            targets=tuple(Decimal(str(target)) for target in shown["targets"]),
            orders=tuple(orders),
            revisions=tuple(revisions),
            trimmed=ZERO,
            targets_done=0,
        )

    def backed_by(self, agent: str, source_key: str) -> list[Executor]:
        earlier = (
            one for one in self._today.backed_by(agent, source_key) if (one.tick_id or 0) < self._tick.id
        )
        return [*earlier, *(one for one in self._queued if one.source and one.source.key == source_key)]

    def imagine_entry(self, entry: Executor) -> Executor:
        self._queued.append(entry)
        return self._keep(entry)

    def imagine(self, changed: Executor) -> Executor:
        return self._keep(changed)

    def imagine_cancel(self, trade: Executor) -> Executor:
        """What has filled stays."""
        return (
            self._keep(replace(trade, waiting_for=None))
            if trade.status == "open"
            else self.imagine_exit(trade)
        )

    def imagine_exit(self, executor: Executor) -> Executor:
        if executor.status == "open":
            return self._keep(replace(executor, closing="closed"))
        return self._keep(replace(executor, status="cancelled"))


class _PastInbox(Inbox):
    def __init__(self, workspace: Workspace, definition: Definition, tick: Tick) -> None:
        super().__init__(workspace.db, workspace.posts, definition.name, definition.voices)
        self._oldest = tick.started_at - definition.config.max_signal_age

    def fresh(self, batch: Batch, since: datetime) -> list[Post]:
        history = {channel.id: upto for _, channel, upto, _ in self._follows() if channel}
        shown = (
            post
            for view in batch.views
            for post in view.shown
            if post in view.new or post.version_id > history.get(post.channel.id, 0)
        )
        live = (post for post in shown if not post.context and post.change != "deleted")
        fresh = (post for post in live if post.posted_at >= self._oldest)
        return sorted(fresh, key=lambda post: (post.posted_at, post.number), reverse=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class PastSources(Sources):
    ledger: PastLedger

    @classmethod
    def of(cls, workspace: Workspace, definition: Definition, tick: Tick) -> "PastSources":
        return cls(
            workspace,
            lambda: definition,
            _PastInbox(workspace, definition, tick),
            _batch(workspace.posts.heard_by(definition.voices), workspace, tick),
            [workspace.directives.get(number) for number in tick.facts["directives"]],
            ledger=PastLedger(workspace, tick),
        )

    def active(self) -> list[Executor]:
        return self.ledger.active(self.definition.name)

    def _entries(self, key: str) -> list[Executor]:
        return [one for one in self.ledger.backed_by(self.definition.name, key) if one.status != "failed"]


def _batch(heard: PostStore, workspace: Workspace, tick: Tick) -> Batch:
    shown = [workspace.posts.version(version_id) for version_id in tick.facts["posts"]]
    views = []
    for channel in dict.fromkeys(post.channel for post in shown):
        window = [post for post in shown if post.channel == channel]
        new = [post for post in reversed(window) if post.version_id in tick.facts["new_posts"]]
        parents = {
            post.number: parent
            for post in window
            if (parent := _parent(heard, workspace, post, tick, window))
        }
        above = {post.number: _above(heard, workspace, post, tick, window) for post in new}
        health = FeedHealth(tick.started_at, None)
        views.append(ChannelView(channel.label, channel, health, window, new, parents, above=above))
    return Batch(views)


def _above(
    heard: PostStore, workspace: Workspace, post: Post, tick: Tick, window: Sequence[Post]
) -> list[Post]:
    then = (_as_it_was(workspace, today, tick, window) for today in heard.above(post))
    return [earlier for earlier in takewhile(bool, then) if earlier]


def _parent(
    heard: PostStore, workspace: Workspace, post: Post, tick: Tick, window: Sequence[Post]
) -> Post | None:
    today = heard.parent(post)
    return today and _as_it_was(workspace, today, tick, window)


def _as_it_was(workspace: Workspace, today: Post, tick: Tick, window: Sequence[Post]) -> Post | None:
    versions = workspace.posts.versions(today.channel.id, today.number)
    known = [version for version in versions if version.seen_at <= tick.started_at]
    return next((version for version in versions if version in window), known[-1] if known else None)
