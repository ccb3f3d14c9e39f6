"""Runs tool calls for one tick. Every decider and MCP client goes through here."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from engine.errors import Refusal, UserError
from engine.risk.checks import Backing
from engine.secrets import scrub
from engine.storage import kinds
from engine.symbols import normalise, resolve
from engine.trading.executors import Executor, ExecutorType
from engine.views.dumps import Document, Dump
from feeds.posts import Post
from sessions.agents.config import Definition
from sessions.ticks.log import Tick, ToolCall
from sessions.ticks.retries import Retry
from sessions.toolbox.follow_ups import Exit, Unclear, question
from sessions.toolbox.market import (
    MARKET_TOOLS,
    CreateArguments,
    LearningArguments,
    RoutineArguments,
    StopArguments,
)
from sessions.toolbox.numbers import with_numbers
from sessions.toolbox.other_channels import check_opposite_call
from sessions.toolbox.replies import reply_to
from sessions.toolbox.sources import Sources, is_post
from sessions.toolbox.specs import (
    CLOSE_POSITION,
    GET_STATUS,
    OPEN_AS_POSTED,
    OPEN_POSITION,
    UPDATE_POSITION,
    Arguments,
    CloseArguments,
    OpenArguments,
    ToolSpec,
    UpdateArguments,
    find_tool,
)
from sessions.toolbox.updates import revision_asked

Command = Callable[[], Executor]


@dataclass(frozen=True, slots=True)
class ToolResult:
    document: Document
    is_error: bool = False

    @property
    def text(self) -> str:
        return self.document.text


class _Undo(Exception):
    """Rolls a rehearsed command back."""


def tools_of(definition: Definition) -> tuple[ToolSpec, ...]:
    config = definition.config
    tools = (GET_STATUS, OPEN_AS_POSTED if config.levels == "posted" else OPEN_POSITION, CLOSE_POSITION)
    if not definition.channels:
        return tools + MARKET_TOOLS
    return (*tools, UPDATE_POSITION) if config.follow_updates else tools


class Toolbox:
    def __init__(
        self, sources: Sources, tick: Tick | None, dump_status: Callable[[], Awaitable[Dump]]
    ) -> None:
        """With no tick it is a rehearsal: commands meet the real gate and are then undone."""
        self.calls: list[ToolCall] = []
        self.specs = tools_of(sources.definition)
        self._sources = sources
        self._workspace = sources.workspace
        self._engine = sources.workspace.engine
        self._agent = sources.definition.name
        self._tick = tick
        self._dump_status = dump_status
        self._retry = Retry.of(sources.workspace, tick)
        self._rehearsed: list[Command] = []

    @property
    def aliases(self) -> dict[str, str]:
        return self._sources.aliases

    async def call(self, name: str, args: object, about: Post | None = None) -> ToolResult:
        """`about` is the post being answered, where the decider knows it."""
        await self._workspace.take_turn()
        call = ToolCall(scrub(name[:80]), args, "", True, self._engine.clock.now())
        try:
            arguments = find_tool(self.specs, name).validate(args)
            post = about or self._post_answered(arguments)
            call = replace(call, version_id=post.version_id if post else None)
            if self._retry and isinstance(arguments, CloseArguments):
                self._retry.check_exit(
                    self._agent, normalise(arguments.symbol), about.version_id if about else None
                )
            return await self._dispatch(call, arguments)
        except UserError as refusal:
            return self._note(replace(call, result=str(refusal), ok=False))

    async def _dispatch(self, call: ToolCall, arguments: Arguments) -> ToolResult:
        match arguments:
            case OpenArguments():
                return self._run(call, await self._entry(call, arguments))
            case CloseArguments() | UpdateArguments():
                return self._follow_up(call, arguments)
            case CreateArguments(type=kind, symbol=symbol, note=note, position=position):
                entry = OpenArguments(symbol=symbol, position=position or "long", note=note)
                return self._run(call, await self._entry(call, entry, kind))
            case StopArguments(id=executor_id, note=note):
                return self._run(
                    call, lambda: self._engine.stop_executor(self._agent, executor_id, scrub(note))
                )
            case RoutineArguments(name=name, args=args):
                return self._note(replace(call, result=await self._routine(name, args)))
            case LearningArguments(text=text):
                if self._tick:
                    self._workspace.learnings(self._agent).add(text)
                return self._note(replace(call, result="lesson saved"))
        dump = await self._dump_status()
        self._note(replace(call, result=f"status in {dump.name}"))
        return ToolResult(dump.document)

    def _follow_up(self, call: ToolCall, arguments: CloseArguments | UpdateArguments) -> ToolResult:
        exit, symbol = Exit.of(self._sources, arguments), arguments.symbol
        if exit.post:
            call = replace(call, version_id=exit.post.version_id)
        doubtful: list[Executor] = []

        def command() -> Executor:
            try:
                if isinstance(arguments, UpdateArguments):
                    asked = partial(revision_asked, self._sources, exit, arguments)
                    return self._engine.update_position(self._agent, symbol, asked, exit.pick)
                return self._engine.close_position(
                    self._agent,
                    symbol,
                    scrub(arguments.note),
                    only_unfilled=exit.only_unfilled,
                    pick=exit.pick,
                )
            except Unclear as unclear:
                doubtful.extend(unclear.trades)
                raise

        with self._workspace.db.transaction():
            result = self._run(call, command)
            if doubtful and exit.post and self._tick:
                reason = question(exit.post, doubtful, exits=call.closes)
                self._workspace.db.announce(
                    kinds.Trouble("tick_warning", reason, tick_id=self._tick.id), self._agent
                )
        return result

    async def _routine(self, name: str, args: dict[str, object]) -> str:
        definition, engine = self._sources.definition, self._engine
        account, routines = definition.account(), self._workspace.routines(definition)
        named = [value for value in args.values() if isinstance(value, str)]
        await engine.look_up(account, named, to_enter=False)
        symbols = [one for one in engine.symbols(account) if not account.excludes(one)]
        return await routines.run(name, args, engine.prices(account), engine.clock, symbols)

    async def _entry(
        self, call: ToolCall, arguments: OpenArguments, type: ExecutorType = "position"
    ) -> Command:
        """Fetches what the gate cannot wait for, and returns the command that passes it."""
        symbol, side, post_id, earlier = arguments.symbol, arguments.position, arguments.post_id, Backing()
        account = self._sources.definition.account()
        await self._engine.look_up(account, [symbol])
        if listed := resolve(normalise(symbol), self._engine.symbols(account)):
            with suppress(Refusal):  # the gate raises it again, in its turn among the refusals
                earlier = await self._engine.look_back(
                    account, listed, self._sources.backing(listed, side, post_id)
                )

        def find_backing(listed: str) -> Backing:
            backing = self._sources.backing(listed, side, post_id)
            check_opposite_call(self._sources, backing, listed, side)
            if self._retry:
                self._retry.check_entry(call, listed, side, None if post_id is None else backing.source)
            return with_numbers(
                self._sources, earlier if earlier.source == backing.source else backing, listed, arguments
            )

        return lambda: self._engine.open_position(
            self._sources.definition.account(),
            symbol,
            side,
            scrub(arguments.note),
            find_backing=find_backing,
            tick_id=self._tick.id if self._tick else None,
            type=type,
        )

    def _run(self, call: ToolCall, command: Command) -> ToolResult:
        """The command and its record are one transaction, so a retry always knows what was done."""
        with self._workspace.db.transaction():
            try:
                executor = command() if self._tick else self._rehearse(command)
            except Refusal as refusal:
                return self._note(replace(call, result=str(refusal), ok=False))
            if executor.source and call.opens and not executor.closing:
                call = replace(call, version_id=executor.source.version_id)
            return self._note(replace(call, result=reply_to(call, executor), trade_id=executor.id))

    def _rehearse(self, command: Command) -> Executor:
        with suppress(_Undo), self._workspace.db.transaction():
            self._engine.guards.lift(self._agent, "", "session")  # what it would do if it were running
            for earlier in self._rehearsed:
                with suppress(Refusal):  # the real position may have moved on since
                    earlier()
            executor = command()
            raise _Undo
        self._rehearsed.append(command)
        return executor

    def _note(self, call: ToolCall) -> ToolResult:
        call = replace(call, result=scrub(call.result))
        if self._tick:
            self._workspace.ticks.note_call(self._tick, call)
        self.calls.append(call)
        return ToolResult(Document(call.result), is_error=not call.ok)

    def _post_answered(self, arguments: Arguments) -> Post | None:
        """Where no post is named and no directive asks for it, the newest one about the symbol is taken."""
        if not isinstance(arguments, OpenArguments | CloseArguments | UpdateArguments):
            return None
        posts = self._sources.batch.new_posts[::-1]
        if arguments.post_id is not None:
            return next((post for post in posts if is_post(post, arguments.post_id)), None)
        symbol = normalise(arguments.symbol)
        if any(self._sources.names(directive.text, symbol) for directive in self._sources.directives):
            return None
        only = posts[0] if len(posts) == 1 and not self._sources.directives else None
        return next((post for post in posts if self._sources.concerns(post, symbol)), only)
