"""One agent: its state, its sessions, and when its next tick is due."""

import logging
from datetime import datetime, timedelta
from typing import Literal

from engine.clock import minute_text, start_of_day
from engine.errors import UserError
from engine.files import write_atomically
from engine.money import short
from engine.risk.guards import Block
from sessions.agents.config import Definition
from sessions.agents.heartbeat import has_news
from sessions.agents.session_log import Session
from sessions.deciders import Decider
from sessions.ticks.inbox import Inbox
from sessions.ticks.log import Origin, Tick
from sessions.ticks.retries import Retry
from sessions.ticks.tick import TickRun
from sessions.views.journal import render_journal
from sessions.views.snapshots import write_snapshot
from sessions.views.status_posts import MODEL_ROOM
from sessions.workspace import Workspace

log = logging.getLogger(__name__)
State = Literal["running", "paused", "stopped"]


class Agent:
    def __init__(self, workspace: Workspace, definition: Definition, decider: Decider) -> None:
        self.workspace = workspace
        self.decider = decider
        self.name = definition.name
        self.definition = definition
        self.inbox = Inbox(workspace.db, workspace.posts, self.name, definition.voices)
        self._db = workspace.db
        self._engine = workspace.engine
        self._journal_entries: dict[int, tuple[str, str]] = {}
        self._skipped_beat: datetime | None = None
        self.redefine(definition)
        for tick in workspace.ticks.unfinished(self.name):
            self.write_views(
                workspace.ticks.end(tick, decision="Failed", error="The desk stopped during this tick")
            )

    @property
    def state(self) -> State:
        state: State = self._db.value("SELECT state FROM agents WHERE id = ?", self.name)
        return state

    @property
    def session(self) -> Session | None:
        number = self._db.value("SELECT session FROM agents WHERE id = ?", self.name)
        return None if number is None else self.workspace.sessions.get(self.name, number)

    def redefine(self, definition: Definition) -> None:
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO agents (id, config, strategy) VALUES (?1, ?2, ?3) "
                "ON CONFLICT (id) DO UPDATE SET config = ?2, strategy = ?3",
                *(self.name, definition.config.model_dump_json(), definition.strategy),
            )
            self.inbox.listen_to(definition.voices)
            if self.session:
                self.inbox.follow(definition.channels)
        self.definition = definition
        if not self._budget_spent():
            self._engine.guards.lift(self.name, "", "model_budget")

    def start(self, *, new_session: bool = False, number: int | None = None) -> Session:
        """Resumes the current session, or the one numbered. With none to resume, it begins one."""
        mode, previous = self.definition.config.mode, self.session
        session = previous if number is None else self.workspace.sessions.get(self.name, number)
        if number is not None and (session is None or session.mode != mode):
            raise UserError(f"{self.name} has no {mode} session {number}. Start a new session.")
        with self._db.transaction():
            if new_session or session is None or session.mode != mode:
                session = self.workspace.sessions.create(
                    self.name, mode, above=self._highest_session_folder()
                )
            if previous is None or previous.number != session.number:
                self.workspace.sessions.switch(previous, session)
            self.inbox.follow(self.definition.channels)
            if self.state == "stopped" and not self._engine.ledger.active(self.name):
                self._pass_over_dead_backlog()
            self._set_state("running", session.number)
        if previous and previous.number != session.number:
            self._write_journal(previous, "ended")
        self.write_views()
        return session

    def pause(self) -> None:
        if self.state == "stopped":
            raise UserError(f"{self.name} is stopped, so it makes no entries already.")
        self._halt("paused")

    def stop(self) -> None:
        self._halt("stopped")

    def due(self) -> Origin | None:
        """Why a tick should run now, if one should."""
        if self.state == "stopped" or self.definition.config.decider == "external":
            return None
        heartbeat = self.next_heartbeat()
        origin: Origin | None = None
        if self.workspace.directives.pending(self.name):
            origin = "directive"
        elif self.inbox.unread_versions():
            origin = "post"
        elif heartbeat and heartbeat <= self._db.clock.now() and self._is_beat_needed():
            origin = "heartbeat"
        return origin if origin and self.within_budget() else None

    def next_heartbeat(self) -> datetime | None:
        config = self.definition.config
        if not config.uses_model or not config.heartbeat_minutes:
            return None
        follows = self.definition.channels or self.definition.require_source
        if (follows and not self._engine.ledger.active(self.name)) or (session := self.session) is None:
            return None
        last = self.workspace.ticks.last_done(self.name)
        if not follows and (last is None or last.session != session.number):
            return session.started_at
        began = (last or session).started_at
        if self._skipped_beat and self._skipped_beat <= self._db.clock.now():
            began = max(began, self._skipped_beat)
        if began > self._db.clock.now():
            return self._db.clock.now()  # the clock was set back, and a beat now starts the count again
        return began + timedelta(minutes=float(config.heartbeat_minutes))

    def within_budget(self) -> bool:
        """Once it is not, entries are blocked and the owner is told."""
        if not self._budget_spent():
            return True
        tomorrow = start_of_day(self._db.clock.now()) + timedelta(days=1)
        reason = f"Daily model budget of {short(self.definition.config.daily_model_budget)} USD reached"
        self._engine.guards.block(
            self.name, "", Block("model_budget", reason, minute_text(tomorrow), tomorrow)
        )
        return False

    async def tick(self, origin: Origin) -> Tick:
        await self.workspace.take_turn()
        tick = self.begin_tick(origin)
        retry, pending = Retry.of(self.workspace, tick), self.workspace.directives.pending(self.name)
        directives, newest = (retry.directives(pending), retry.newest_version) if retry else (pending, None)
        batch = self.inbox.batch(max_chars=MODEL_ROOM.new_post_chars, up_to=newest)
        try:
            return await TickRun(self, tick, batch, directives).run()
        finally:
            self.within_budget()

    def begin_tick(self, origin: Origin) -> Tick:
        session = self.session
        if session is None:
            raise UserError(
                f"{self.name} has no session. Start one with `signaldesk agent start {self.name}`."
            )
        return self.workspace.ticks.begin(self.name, session.number, origin)

    def write_views(self, tick: Tick | None = None) -> None:
        """The journal, and a tick's snapshot. The record is safe already, so a failure is only reported."""
        try:
            if tick:
                write_snapshot(self.workspace, tick)
            if session := self.session:
                self._write_journal(session, self.state)
        except OSError as error:
            log.error("The journal of %s could not be written: %s", self.name, error)

    def _write_journal(self, session: Session, state: str) -> None:
        if home := self.workspace.home:
            path = home.session(self.name, session.number) / "journal.md"
            write_atomically(path, render_journal(self.workspace, session, state, self._journal_entries))

    def _halt(self, state: State) -> None:
        session = self.session
        if session and self.state != state:
            with self._db.transaction():
                self._set_state(state, session.number)
                self._engine.cancel_entries(self.name, f"The agent was {state}")
            self.write_views()

    def _set_state(self, state: State, session: int) -> None:
        self._db.update("agents", self.name, state=state, session=session)
        # The gate itself knows, so a model call that is already in flight cannot enter.
        self._engine.guards.lift(self.name, "", "session")
        if state != "running":
            self._engine.guards.block(
                self.name, "", Block("session", f"The agent is {state}", "it is resumed")
            )
        self._db.record("session", self.name, state=state, session=session)

    def _pass_over_dead_backlog(self) -> None:
        """With nothing to exit, posts that are too old to enter on would only cost model calls."""
        age = self.definition.config.max_signal_age
        if passed := self.inbox.pass_over_older_than(self._db.clock.now() - age):
            self._db.record("backlog_passed_over", self.name, posts=passed)

    def _is_beat_needed(self) -> bool:
        """One that is not is skipped. With no channel the market is the news, and it never stands still."""
        last, now = self.workspace.ticks.last_done(self.name), self._db.clock.now()
        is_set_back = last and last.started_at > now
        if not self.definition.channels or is_set_back or has_news(self.workspace, self.definition, last):
            return True
        self._skipped_beat = now
        return False

    def _budget_spent(self) -> bool:
        config = self.definition.config
        spend = self.workspace.model_calls.spend_today
        return config.uses_model and spend(self.name) >= config.daily_model_budget

    def _highest_session_folder(self) -> int:
        """A folder copied in from another home keeps its journals."""
        home = self.workspace.home
        folders = home.session(self.name, 1).parent.glob("session_*") if home else ()
        return max((int(tail) for path in folders if (tail := path.name[8:]).isdecimal()), default=0)
