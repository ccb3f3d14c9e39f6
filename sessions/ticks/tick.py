"""One tick: compose the status, dump it, let the decider act, and record what came of it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from engine.secrets import describe
from engine.storage import kinds
from engine.symbols import QUOTE, normalise
from engine.views.dumps import Dump
from feeds.posts import Post
from sessions.agents.config import Definition
from sessions.agents.directives import Directive
from sessions.agents.session_log import Session
from sessions.deciders import Briefing, Decider, DeciderError, Outcome
from sessions.models.transcript import transcript, words
from sessions.prompts import system_prompt
from sessions.ticks.inbox import Batch, Inbox
from sessions.ticks.log import COMMAND_TOOLS, OPPOSITE_CALL, Tick, ToolCall
from sessions.toolbox.calls import Toolbox
from sessions.toolbox.sources import NO_SOURCE, Sources
from sessions.views.markdown import clipped
from sessions.views.status import Status, StatusWriter
from sessions.views.status_posts import MODEL_ROOM, Room
from sessions.workspace import Workspace


class Ticking(Protocol):
    """What a tick needs of its agent. The owner may pause or edit the agent while the tick runs."""

    workspace: Workspace
    definition: Definition
    decider: Decider
    inbox: Inbox

    @property
    def state(self) -> str: ...

    @property
    def session(self) -> Session | None: ...

    def write_views(self, tick: Tick | None = None) -> None: ...


class TickRun:
    def __init__(
        self,
        agent: Ticking,
        tick: Tick | None,
        batch: Batch,
        directives: Sequence[Directive],
        room: Room = MODEL_ROOM,
    ) -> None:
        """With no tick it is a rehearsal, which trades nothing and uses nothing up."""
        self._agent = agent
        self._workspace = agent.workspace
        self._tick = tick
        self._tick_id = tick.id if tick else None
        self._batch = batch
        self._directives = directives
        self._room = room
        owners_order = tick is not None and tick.origin == "mcp" and agent.definition.config.mode == "paper"
        sources = Sources(
            agent.workspace, lambda: agent.definition, agent.inbox, batch, directives, owners_order
        )
        self.toolbox = Toolbox(sources, tick, self._dump_again)

    async def run(self) -> Tick:
        """Raises what made the tick fail, once that is recorded."""
        with self.recording_failure():
            return self.finish(await self.decide())

    async def decide(self) -> Outcome:
        definition = self._agent.definition
        prompt = system_prompt(definition, self._workspace.directives.standing(definition.name))
        dump = await self.dump(self._directives, prompt)
        briefing = Briefing(definition, self._tick_id, prompt, dump.document, self._batch, self._directives)
        await self._workspace.take_turn()
        outcome = await self._agent.decider.decide(briefing, self.toolbox)
        await self._workspace.take_turn()
        return outcome

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            interrupted = isinstance(error, asyncio.CancelledError)
            self.fail("The tick was interrupted" if interrupted else describe(error))
            raise

    async def dump(self, directives: Sequence[Directive], prompt: str | None, notice: str = "") -> Dump:
        """Dumps the status as this tick's input."""
        status, dump = await self._compose_and_dump(directives, self._room, notice)
        if self._tick:
            self._workspace.ticks.note_input(self._tick, dump.id, prompt, status.facts)
        return dump

    def note_what_was_seen(self, seen: Tick | None) -> None:
        """An MCP command's input is the last status that its client read, if it read any."""
        assert self._tick is not None
        facts = self._writer().compose(self._batch, (), self._room).facts
        shown: dict[str, object] = {
            key: seen.facts[key] if seen else [] for key in ("posts", "new_posts", "directives")
        }
        self._workspace.ticks.note_input(self._tick, seen.dump_id if seen else None, None, facts | shown)

    def finish(self, outcome: Outcome, *, uses_input: bool = True) -> Tick:
        assert self._tick is not None
        calls, db = self.toolbox.calls, self._workspace.db
        notes = [call.args["note"] for call in calls if call.ok and call.tool in COMMAND_TOOLS]
        reasoning = "\n\n".join(filter(None, (*notes, outcome.text, outcome.thinking)))
        with db.transaction():
            tick = self._workspace.ticks.end(
                self._tick,
                decision=decision(calls, self._agent.definition.config.quote),
                text=outcome.text,
                reasoning=reasoning,
            )
            if uses_input:
                self._use_up_input(tick, outcome)
            if outcome.warning:
                db.announce(kinds.Trouble("tick_warning", outcome.warning, tick_id=tick.id), tick.agent)
        self._agent.write_views(tick)
        return tick

    def fail(self, error: str) -> None:
        assert self._tick is not None
        done = [call for call in self.toolbox.calls if call.trade_id]
        summary = f"Failed after: {decision(done, self._agent.definition.config.quote)}" if done else "Failed"
        said = transcript(self._workspace.db, self._tick.id)
        text = words(said, "text")
        reasoning = "\n\n".join(filter(None, (text, words(said, "thinking"))))
        self._agent.write_views(
            self._workspace.ticks.end(
                self._tick, decision=summary, text=text, reasoning=reasoning, error=error
            )
        )

    def _use_up_input(self, tick: Tick, outcome: Outcome) -> None:
        workspace, calls = self._workspace, self.toolbox.calls
        self._agent.inbox.mark_read(self._batch)
        for directive in self._directives:
            workspace.directives.deliver(directive.id, tick.id)
            workspace.db.announce(kinds.Answer(directive.id, tick.id, tick.decision, tick.text), tick.agent)
        if tick.origin == "mcp":
            return  # its client decides in later calls
        followed = {
            call.version_id
            for call in (*calls, *workspace.ticks.commands_of_failed_attempts(tick))
            if call.trade_id
        }
        for post in self._batch.new_posts:
            if post.version_id not in followed:
                answers = [call for call in calls if call.version_id == post.version_id]
                refusals = "; ".join(call.result for call in answers)
                reason = (
                    refusals
                    or outcome.skips.get(post.version_id)
                    or clipped(outcome.text, 500)
                    or "No action"
                )
                refused = self._refused(post, answers)
                skip = kinds.Skip(
                    post.channel.label, post.number, post.version_id, tick.id, reason, refused=refused
                )
                workspace.db.announce(skip, tick.agent)
        acted = followed or any(call.tool in COMMAND_TOOLS for call in calls)
        by_model = self._agent.definition.config.uses_model
        if acted and by_model and tick.text and not self._directives:
            # A skip or a directive's answer carries the model's words. A trade's card has only its note.
            workspace.db.record("tick_remark", tick.agent, tick_id=tick.id)

    def _refused(self, post: Post, answers: Sequence[ToolCall]) -> tuple[kinds.Refused, ...]:
        """The gate has recorded each refusal with its code. It cannot tell why no post backs an entry."""
        definition, db = self._agent.definition, self._workspace.db
        asked = {(normalise(str(one.args.get("symbol"))), one.result) for one in answers if _is_entry(one)}
        recorded = db.latest_events(definition.name, "refusal", len(self.toolbox.calls)) if asked else []
        codes = {(one.data["symbol"], one.data["reason"]): one.data.get("code", "other") for one in recorded}
        is_old = db.clock.now() - post.posted_at > definition.config.max_signal_age
        return tuple(
            kinds.Refused("too_old" if reason == NO_SOURCE and is_old else code, symbol, reason)
            for (symbol, reason), code in reversed(codes.items())
            if (symbol, reason) in asked
        )

    async def _dump_again(self) -> Dump:
        """The get_status tool. Directives stand in the tick's first message only."""
        return (await self._compose_and_dump((), self._room.whole))[1]

    async def _compose_and_dump(
        self, directives: Sequence[Directive], room: Room, notice: str = ""
    ) -> tuple[Status, Dump]:
        account = self._agent.definition.account()
        named = self._writer().named(self._batch, directives) if account.all_symbols else []
        await self._workspace.engine.look_up(account, named, to_enter=False)
        status = self._writer().compose(self._batch, directives, room, notice)
        try:
            dump = await self._workspace.dumps.write(
                self._agent.definition.name, self._tick_id, status.document
            )
        except OSError as error:
            raise DeciderError(
                f"The status could not be written to disk, so nobody was shown it: {error}"
            ) from error
        return status, dump

    def _writer(self) -> StatusWriter:
        return StatusWriter(self._workspace, self._agent.definition, self._agent.session, self._agent.state)


def _is_entry(call: ToolCall) -> bool:
    return call.opens and isinstance(call.args, dict)


def decision(calls: Sequence[ToolCall], quote: str = QUOTE) -> str:
    """What was done, in the desk's own words."""
    parts = [_described(call, quote) for call in calls if call.tool in COMMAND_TOOLS]
    return "; ".join(parts) or "Hold"


def _described(call: ToolCall, quote: str) -> str:
    args = call.args if isinstance(call.args, dict) else {}
    # A refused call's arguments can be any text.
    symbol = normalise(str(args.get("symbol", "")), quote)
    subject = symbol if "symbol" in args and symbol.isalnum() and len(symbol) <= 20 else call.trade_id or ""
    kind = next(
        (word for word in ("grid", "long", "short") if word in (args.get("type"), args.get("position"))), ""
    )
    verb = "Open" if call.opens else "Close" if call.closes else "Update"
    action = " ".join(filter(None, (verb, kind, subject)))
    if call.ok:
        return f"Close {subject} on an opposite call" if call.result.startswith(OPPOSITE_CALL) else action
    return f"{action} refused ({'bad arguments' if 'argument' in call.result else call.result})"
