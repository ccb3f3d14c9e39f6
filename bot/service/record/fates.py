"""What each agent made of a post: the trade, the follow-up or the skip, or why it never decided."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import inf
from typing import Literal

from bot.service.record.moment import Record, Valued, trade_rows, valued
from bot.service.refusals import reasons_for
from engine.clock import minute_text
from engine.storage import Event, Row, kinds
from feeds.posts import Post, PostKey
from sessions.agents.config import AgentConfig, Definition
from sessions.ticks.log import Tick

Kind = Literal["traded", "followed", "skipped", "too_old", "waiting", "unread"]
Versions = Sequence[Post]  # of one post, oldest first
_WEIGHTIEST_FIRST: tuple[Kind, ...] = ("traded", "followed")
_AMONG = "IN (SELECT value FROM json_each(?))"
_STATUSES_TRIED = 30


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    reason: str
    post: Post  # the version that it answers
    tick_id: int | None = None
    trade: Valued | None = None


@dataclass(frozen=True, slots=True)
class Fate:
    agent: str
    steps: list[Step]  # oldest first

    @property
    def main(self) -> Step:
        """A post that was traded stays traded, whatever became of it later."""
        acts = (step for kind in _WEIGHTIEST_FIRST for step in self.steps if step.kind == kind)
        standing = [step for step in self.steps if step.post.change != "deleted"]
        return next(acts, (standing or self.steps)[-1])

    @property
    def acted(self) -> bool:
        return self.main.kind in _WEIGHTIEST_FIRST


def fates(record: Record, posts: Sequence[Versions]) -> dict[PostKey, list[Fate]]:
    """For each post, every agent that follows its channel or has decided on it."""
    found: dict[PostKey, list[Fate]] = {versions[0].key: [] for versions in posts}
    by_id = {post.version_id: post for versions in posts for post in versions}
    for agent in record.db.rows("SELECT * FROM agents ORDER BY id") if posts else ():
        reader = _Reader(record, agent)
        steps: dict[PostKey, list[Step]] = defaultdict(list)
        for step in sorted(reader.decisions(by_id), key=_order):
            steps[step.post.key].append(step)
        for versions in posts:
            own = steps[key := versions[0].key]
            if undecided := reader.undecided(versions, own):
                own.insert(sum(step.post.version_id < undecided.post.version_id for step in own), undecided)
            found[key] += [Fate(agent["id"], own)] if own else []
    return found


class _Reader:
    """One agent's side of the record."""

    def __init__(self, record: Record, agent: Row) -> None:
        self._record, self._db = record, record.db
        self._name, self._agent = agent["id"], agent

    def decisions(self, posts: dict[int, Post]) -> Iterator[Step]:
        record, ids = self._record, list(posts)
        opened = set()
        where = f"agent = ? AND json_extract(source, '$.version_id') {_AMONG} ORDER BY seq"
        for one in trade_rows(record, where, self._name, ids):
            source = one.trade.source
            assert source and source.version_id
            opened.add((one.trade.id, source.version_id))
            reason = "The owner chose to trade it, by hand." if source.by_owner else ""
            yield Step("traded", reason, posts[source.version_id], one.trade.tick_id, one)
        sql = (
            f"SELECT * FROM tool_calls WHERE trade_id > '' AND +agent = ? AND version_id {_AMONG} ORDER BY id"
        )
        for call in self._db.rows(sql, self._name, ids):
            if (call["trade_id"], call["version_id"]) not in opened:
                trade = valued(record, record.ledger.get(call["trade_id"]))
                yield Step("followed", call["result"], posts[call["version_id"]], call["tick_id"], trade)
        for event in self._events("skip", f"json_extract(data, '$.version_id') {_AMONG}", ids):
            skip = event.facts(kinds.Skip)
            kind: Kind = "too_old" if {one.code for one in skip.refused} == {"too_old"} else "skipped"
            yield Step(kind, " ".join(reasons_for(skip)), posts[skip.version_id], skip.tick_id)

    def undecided(self, versions: Versions, steps: Sequence[Step]) -> Step | None:
        """Why the post, or its latest change, has no decision."""
        first, last = versions[0], versions[-1]
        if (cursors := self._cursors.get(first.channel.id)) is None:
            return None
        history, read = cursors
        news = [post for post in versions if not post.context and post.version_id > history]
        if first.channel.group and not steps and not self._hears(first):
            return Step("unread", "Its author or topic is not one that this agent listens to.", first)
        if news and news[-1].version_id > read and all(step.post is not last for step in steps):
            return self._waiting(news[-1])
        if news and all(step.post.change == "deleted" for step in steps) and news[0].change != "deleted":
            return self._read_without_a_word(news[0], is_answered=bool(steps))
        if not news and not steps:
            return Step(
                "unread", "It came before the agent followed this channel, so it is only context.", first
            )
        return None

    def _waiting(self, post: Post) -> Step:
        tick = next(iter(self._record.ticks.latest(self._name, 1)), None)
        if tick and tick.state != "done" and post.version_id in tick.facts.get("new_posts", ()):
            reason = (
                f"Its tick failed, so it is still unread: {tick.error}" if tick.error else "It is being read."
            )
            return Step("waiting", reason, post, tick.id)
        sql = "SELECT reason FROM blocks WHERE agent = ? AND guard = 'model_budget' AND until > ?"
        if self._agent["state"] == "stopped":
            cause = ": the agent is stopped"
        elif self._config.decider == "external":
            cause = ": it waits for the MCP client"
        elif budget := self._db.value(sql, self._name, self._record.now):
            cause = f". {budget}"
        else:
            cause = ""
        return Step("waiting", f"Not read yet{cause}.", post)

    def _read_without_a_word(self, post: Post, *, is_answered: bool) -> Step | None:
        """Only an MCP client's reading, and a start that passes a backlog over, leave no word on a post."""
        passed = next((at for at in self._passed_over if at >= post.seen_at), None)
        shown = next((tick for tick in self._next_ticks(post, passed) if _is_new_in(tick, post)), None)
        if shown:
            return Step("skipped", "The MCP client read it, and placed no order on it.", post, shown.id)
        if passed:
            reason = f"Passed over when the agent started, at {minute_text(passed)}: too old to enter on."
            return Step("too_old", reason, post)
        return (
            None if is_answered else Step("unread", "It was marked as read, and no tick decided on it.", post)
        )

    def _next_ticks(self, post: Post, until: datetime | None) -> Iterator[Tick]:
        rows = self._db.rows(
            "SELECT tick_id FROM dumps WHERE agent = ? AND at >= ? AND at < ? AND tick_id NOT NULL "
            "ORDER BY at LIMIT ?",
            *(self._name, post.seen_at, until or "~", _STATUSES_TRIED),
        )
        return (self._record.ticks.get(row["tick_id"]) for row in rows)

    def _hears(self, post: Post) -> bool:
        voices = Definition(self._name, self._config, "").voices
        return self._record.posts.heard_by(voices).get(*post.key) is not None

    def _events(self, kind: str, test: str = "1", *values: object) -> list[Event]:
        where = f"agent = ? AND seq BETWEEN ? AND ? AND kind = ? AND {test}"
        sql = f"SELECT * FROM events WHERE {where} ORDER BY seq"
        spans = self._db.names_of(self._name)
        return [Event.from_row(row) for span in spans for row in self._db.rows(sql, *span, kind, *values)]

    @cached_property
    def _config(self) -> AgentConfig:
        return AgentConfig.model_construct(**json.loads(self._agent["config"]))  # any stored agent must show

    @cached_property
    def _passed_over(self) -> list[datetime]:
        return [event.at for event in self._events("backlog_passed_over")]

    @cached_property
    def _cursors(self) -> dict[int, tuple[int, int]]:
        rows = self._db.rows(
            "SELECT channel_id, min(history), max(read) FROM follows "
            "JOIN channel_references USING (reference) WHERE agent = ? GROUP BY channel_id",
            self._name,
        )
        return {channel_id: (history, read) for channel_id, history, read in rows}


def _order(step: Step) -> tuple[int, float]:
    """The owner's own trade has no tick, and comes after the agent's word."""
    return step.post.version_id, step.tick_id or inf


def _is_new_in(tick: Tick, post: Post) -> bool:
    return tick.origin == "mcp" and post.version_id in tick.facts.get("new_posts", ())
