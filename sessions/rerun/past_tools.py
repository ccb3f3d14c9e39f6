"""Answers a rerun's tool calls from the record of its tick. It cannot reach the gate or a broker."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from engine.errors import Refusal
from engine.risk.gate import Backing, trade_to_close
from engine.storage import to_json
from engine.symbols import normalise, plain_symbol, resolve
from engine.trading.executors import Executor, ExecutorType, Side
from engine.trading.levels import refuse_strange_prices
from engine.views.dumps import Document
from feeds.posts import Post
from sessions.rerun.past import PastSources
from sessions.ticks.log import COMMAND_TOOLS, Tick, ToolCall
from sessions.toolbox.calls import ToolResult, command_reply
from sessions.toolbox.follow_ups import Exit
from sessions.toolbox.market import CreateArguments, LearningArguments, RoutineArguments, StopArguments
from sessions.toolbox.specs import Arguments, CloseArguments, OpenArguments, ToolSpec, find_tool

_ROOM_GUARDS = ("positions", "exposure")
_ROOM_REFUSALS = ("Maximum of", "Exposure would")


class PastTools:
    def __init__(self, sources: PastSources, tick: Tick, specs: Sequence[ToolSpec]) -> None:
        self.specs = specs
        self.calls: list[ToolCall] = []
        self.recorded = sources.workspace.ticks.calls(tick.id)
        self._sources = sources
        self._ledger = sources.ledger
        self._tick = tick
        self._workspace = sources.workspace

    async def call(self, name: str, args: object, about: Post | None = None) -> ToolResult:
        call = ToolCall(name, args, "", True, self._tick.started_at)
        try:
            arguments = find_tool(self.specs, name).validate(args)
            if name == "get_status":
                return self._status(call)
            call = self._answer(call, arguments)
        except Refusal as refusal:
            call = replace(call, result=str(refusal), ok=False)
        self.calls.append(call)
        return ToolResult(Document(call.result), is_error=not call.ok)

    def _status(self, call: ToolCall) -> ToolResult:
        """The tick's later statuses while the rerun has done as it did, and otherwise its first."""
        same = self._same_call(call, strictly=True)
        name = same.result.removeprefix("status in ") if same else None
        dump_id = self._workspace.db.value("SELECT id FROM dumps WHERE name = ?", name) or self._tick.dump_id
        self.calls.append(call)
        return ToolResult(self._workspace.dumps.get(dump_id or 0).document)

    def _answer(self, call: ToolCall, arguments: Arguments) -> ToolCall:
        same = self._same_call(call)
        if same and not (same.ok and same.trade_id):
            return replace(call, result=same.result, ok=same.ok)
        if isinstance(arguments, LearningArguments):
            return replace(call, result="lesson saved")
        if isinstance(arguments, RoutineArguments):
            raise Refusal("This routine's result for that moment is not on record. Decide from the status")
        if same and same.trade_id:
            self._repeat(same.trade_id, isinstance(arguments, OpenArguments | CreateArguments))
            return replace(call, result=same.result, trade_id=same.trade_id)
        executor = self._validated(arguments)
        return replace(call, result=command_reply(executor), trade_id=executor.id)

    def _same_call(self, call: ToolCall, *, strictly: bool = False) -> ToolCall | None:
        """A recorded reply holds only if what came before it, and bore on it, has been done again."""
        repeats = sum(_request(earlier) == _request(call) for earlier in self.calls)
        places = [index for index, one in enumerate(self.recorded) if _request(one) == _request(call)]
        if repeats >= len(places):
            return None
        same, then = self.recorded[places[repeats]], self.recorded[: places[repeats]]
        if _done(then) == _done(self.calls):
            return same
        if strictly or _done(then, _coin(call)) != _done(self.calls, _coin(call)):
            return None
        if call.tool in ("open_position", "create_executor"):
            if same.result.startswith(_ROOM_REFUSALS):
                return None
            if same.ok:
                self._check_room(_coin(call))
        return same

    def _repeat(self, trade_id: str, opens: bool) -> None:
        if opens:
            real = self._workspace.engine.ledger.get(trade_id)
            self._ledger.imagine_entry(replace(real, status="queued", closing=None))
        elif held := next((one for one in self._ledger.active() if one.id == trade_id), None):
            self._ledger.imagine_exit(held)

    def _validated(self, arguments: Arguments) -> Executor:
        if isinstance(arguments, OpenArguments):
            return self._entry(arguments.symbol, arguments.position, arguments.post_id, "position")
        if isinstance(arguments, CreateArguments):
            if arguments.position == (None if arguments.type == "position" else "short"):
                raise Refusal("Invalid argument 'position': a position is long or short, and a grid is long")
            return self._entry(arguments.symbol, arguments.position or "long", None, arguments.type)
        assert isinstance(arguments, CloseArguments | StopArguments)
        active = self._ledger.active()
        if isinstance(arguments, CloseArguments):
            exit = Exit.of(self._sources, arguments)
            return self._ledger.imagine_exit(
                trade_to_close(active, arguments.symbol, exit.only_unfilled, exit.check)
            )
        held = [one for one in active if one.id == arguments.id]
        if not held:
            raise Refusal("No open position for this symbol")
        if held[-1].closing:
            raise Refusal("Close already queued")
        return self._ledger.imagine_exit(held[-1])

    def _entry(self, symbol: str, side: Side, post_id: int | str | None, kind: ExecutorType) -> Executor:
        listed = resolve(normalise(symbol), self._tick.facts["market_data"])
        if listed is None:
            raise Refusal("Symbol is not live-enabled")
        if standing := [one.status for one in self._ledger.active(symbol=listed) if not one.closing]:
            raise Refusal(
                "Duplicate open rejected" if "open" in standing else "Pending signal already exists"
            )
        backing = self._sources.backing(listed, side, post_id)
        for block in self._tick.facts["risk_state"]["blocks"]:
            if block["guard"] not in _ROOM_GUARDS and block["symbol"] in (None, listed):
                raise Refusal(f"{block['reason']}, until {block['ends']}")
        self._check_room(plain_symbol(listed))
        if not (price := self._tick.facts["market_data"][listed]["price"]):
            raise Refusal(f"Stale price: {listed} has no current price or candle")
        if backing.quoted:
            refuse_strange_prices(backing.quoted, listed, Decimal(str(price)))
        return self._ledger.imagine_entry(self._executor(listed, side, kind, backing))

    def _check_room(self, coin: str | None) -> None:
        terms = self._sources.definition.config
        costs = {one.symbol: one.cost for one in self._ledger.active() if plain_symbol(one.symbol) != coin}
        if len(costs) >= len({shown["symbol"] for shown in self._tick.facts["executors"]}):
            for block in self._tick.facts["risk_state"]["blocks"]:
                if block["guard"] in _ROOM_GUARDS:
                    raise Refusal(f"{block['reason']}, until {block['ends']}")
        # Only the rerun's own entries can have filled a book that the status showed to have room.
        if any(one.ok and one.tool in COMMAND_TOOLS for one in self.calls) and (
            len(costs) >= terms.max_open_positions
            or sum(costs.values()) + terms.position_cost > terms.capital
        ):
            raise Refusal("Maximum of open positions or exposure reached, until one ends")

    def _executor(self, symbol: str, side: Side, kind: ExecutorType, backing: Backing) -> Executor:
        account = self._sources.definition.account()
        return Executor(
            id=f"rerun{len(self.calls)}",
            type=kind,
            agent=account.agent,
            mode=account.mode,
            market=account.market,
            symbol=symbol,
            side=side,
            status="queued",
            note="",
            cost=account.terms.position_cost,
            terms=account.terms,
            created_at=self._tick.started_at,
            source=backing.source,
        )


def _action(call: ToolCall) -> tuple[str | None, ...]:
    """What a command does, whatever its words."""
    args = call.args if isinstance(call.args, dict) else {}
    kind = "cancel" if args.get("only_unfilled") else args.get("type")
    return call.tool, _coin(call), *map(str, (args.get("position"), kind, args.get("id")))


def _coin(call: ToolCall) -> str | None:
    named = isinstance(call.args, dict) and "symbol" in call.args
    return plain_symbol(normalise(str(call.args["symbol"]))) if named else None


def _request(call: ToolCall) -> str:
    if not isinstance(call.args, dict) or _is_malformed(call):
        return ""
    args = {name: value for name, value in call.args.items() if name != "note" and value is not None}
    post = str(args.get("post_id")).rpartition("/")[2]
    return to_json([call.tool, sorted((args | {"symbol": _coin(call), "post_id": post}).items())])


def _is_malformed(call: ToolCall) -> bool:
    return not call.ok and call.result.startswith(("Unknown ", "Missing argument", "Invalid argument"))


def commands(calls: Sequence[ToolCall]) -> set[tuple[object, ...]]:
    """The decision in these calls. One that was only mistyped is no part of it."""
    return {
        (*_action(call), call.ok) for call in calls if call.tool in COMMAND_TOOLS and not _is_malformed(call)
    }


def _done(calls: Sequence[ToolCall], coin: str | None = None) -> list[tuple[str | None, ...]]:
    return [
        _action(call)
        for call in calls
        if call.ok and call.tool in COMMAND_TOOLS and coin in (None, _coin(call))
    ]
