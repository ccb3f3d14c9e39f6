"""Answers a rerun's tool calls from the record of its tick. The gate's checks judge new ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation

from engine.errors import Refusal
from engine.money import exact
from engine.risk import checks, revisions
from engine.risk.checks import Backing, Moment, passed
from engine.risk.guards import Block, room_blocks, stale_block, symbol_blocks
from engine.storage import to_json
from engine.symbols import normalise, plain_symbol
from engine.trading.executors import Executor, ExecutorType
from engine.views.dumps import Document
from feeds.posts import Post
from sessions.rerun.past import PastSources
from sessions.ticks.log import COMMAND_TOOLS, OPPOSITE_CALL, Tick, ToolCall
from sessions.toolbox.calls import ToolResult
from sessions.toolbox.follow_ups import Exit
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
from sessions.toolbox.specs import (
    CHANNEL_TOOLS,
    OPEN_AS_POSTED,
    UPDATE_POSITION,
    Arguments,
    CloseArguments,
    OpenArguments,
    ToolSpec,
    UpdateArguments,
    find_tool,
)
from sessions.toolbox.updates import revision_asked
from sessions.views.status_posts import MODEL_ROOM, image_link

_UPDATES = ("stop", "targets", "close_percent", "cancel_entries")


class PastTools:
    def __init__(self, sources: PastSources, tick: Tick, specs: Sequence[ToolSpec]) -> None:
        self.specs = specs
        self.calls: list[ToolCall] = []
        self.recorded = sources.workspace.ticks.calls(tick.id)
        self._sources = sources
        self._ledger = sources.ledger
        self._tick = tick
        self._workspace = sources.workspace

    @property
    def aliases(self) -> dict[str, str]:
        return self._sources.aliases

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
        dump_id = self._workspace.db.value("SELECT id FROM dumps WHERE name = ?", name)
        self.calls.append(call)
        status = self._workspace.dumps.get(dump_id or self._tick.dump_id or 0).document
        return ToolResult(status if dump_id else self._made_whole(status))

    def _made_whole(self, first: Document) -> Document:
        """A tick's first status leaves out the images of older posts. They follow it here."""
        definition, text, images = self._sources.definition, first.text, list(first.images)
        withheld = self._workspace.db.recall(f"withheld:{definition.name}", [])
        for post in (one for view in self._sources.batch.views for one in view.shown):
            for image in post.images if definition.config.images and post.version_id not in withheld else ():
                if image not in dict(images).values() and len(images) < MODEL_ROOM.images:
                    text += f"\n{image_link(post, image)}\n"
                    images.append((len(text), image))
        return Document(text, tuple(images))

    def _answer(self, call: ToolCall, arguments: Arguments) -> ToolCall:
        same = self._same_call(call)
        if same and not (same.ok and same.trade_id):
            return replace(call, result=same.result, ok=same.ok)
        if isinstance(arguments, LearningArguments):
            return replace(call, result="lesson saved")
        if isinstance(arguments, RoutineArguments):
            raise Refusal("This routine's result for that moment is not on record. Decide from the status")
        if same and same.trade_id:
            self._repeat(same, same.trade_id, arguments)
            return replace(call, result=same.result, trade_id=same.trade_id)
        executor = self._judged(arguments)
        return replace(call, result=reply_to(call, executor), trade_id=executor.id)

    def _same_call(self, call: ToolCall, *, strictly: bool = False) -> ToolCall | None:
        """A recorded reply holds only if what came before it, and bore on it, has been done again."""
        repeats = sum(_request(earlier) == _request(call) for earlier in self.calls)
        places = [index for index, one in enumerate(self.recorded) if _request(one) == _request(call)]
        if repeats >= len(places):
            return None
        same, then = self.recorded[places[repeats]], self.recorded[: places[repeats]]
        if _done(then) == _done(self.calls):
            return same
        opens = call.opens  # and so needs room beside other coins
        return (
            None if strictly or opens or _done(then, _coin(call)) != _done(self.calls, _coin(call)) else same
        )

    def _repeat(self, same: ToolCall, trade_id: str, arguments: Arguments) -> None:
        """Gives a recorded command its effect on what follows."""
        if same.opens and not same.result.startswith(OPPOSITE_CALL):
            real = self._workspace.engine.ledger.get(trade_id)
            for other in self._ledger.active(symbol=real.symbol):
                if other.side != real.side and real.terms.opposite_call == "reverse":
                    self._ledger.imagine_exit(other)
            self._ledger.imagine_entry(replace(real, status="queued", closing=None))
        elif isinstance(arguments, UpdateArguments):
            with suppress(Refusal):  # the record stands, though the price had moved since the status
                self._updated(arguments)
        elif held := next((one for one in self._ledger.active() if one.id == trade_id), None):
            is_cancel = (
                isinstance(arguments, CloseArguments) and Exit.of(self._sources, arguments).only_unfilled
            )
            (self._ledger.imagine_cancel if is_cancel else self._ledger.imagine_exit)(held)

    def _judged(self, arguments: Arguments) -> Executor:
        active = self._ledger.active()
        match arguments:
            case OpenArguments():
                return self._entry(arguments, "position")
            case CreateArguments(symbol=symbol, position=position, type=kind, note=note):
                return self._entry(OpenArguments(symbol=symbol, position=position or "long", note=note), kind)
            case UpdateArguments():
                return self._updated(arguments)
            case CloseArguments(symbol=symbol):
                exit = Exit.of(self._sources, arguments)
                found = passed(checks.trades_meant(active, symbol, exit.pick))
                if exit.only_unfilled:
                    return list(map(self._ledger.imagine_cancel, passed(checks.with_entries_waiting(found))))[
                        -1
                    ]
            case StopArguments(id=executor_id):
                found = [passed(checks.trade_to_stop(active, executor_id))]
        return [self._ledger.imagine_exit(trade) for trade in found][-1]

    def _updated(self, arguments: UpdateArguments) -> Executor:
        exit, active = Exit.of(self._sources, arguments), self._ledger.active()
        trade = passed(checks.trades_meant(active, arguments.symbol, exit.pick))[-1]
        asked = revisions.unheard(trade, revision_asked(self._sources, exit, arguments, trade))
        price = passed(checks.priced(trade, self._prices().get(trade.symbol)))
        after = revisions.revised(trade, asked, price)
        others = [one for one in active if one.symbol == trade.symbol and one.id != trade.id]
        is_riskier = revisions.raises_risk(trade, after, others, price, self._workspace.engine.costs)
        if is_riskier or checks.is_unchecked(trade, asked.source):
            after, asked = trade, replace(asked, state="waiting")
        after = self._ledger.imagine(replace(after, revisions=(*trade.revisions, asked)))
        if asked.close_percent == 100:
            return self._ledger.imagine_exit(after)
        return self._ledger.imagine_cancel(after) if asked.cancel_entries or asked.close_percent else after

    def _prices(self) -> dict[str, Decimal]:
        market = self._tick.facts["market_data"]
        return {name: Decimal(str(shown["price"])) for name, shown in market.items() if shown["price"]}

    def _entry(self, arguments: OpenArguments, kind: ExecutorType) -> Executor:
        market, now, prices = self._tick.facts["market_data"], self._tick.started_at, self._prices()
        equity, sources = Decimal(str(self._tick.facts["risk_state"]["equity"])), self._sources
        account = sources.definition.account()
        # A status leaves out what is excluded, and under `symbols: all` what nobody had named.
        unshown = sources.workspace.engine.listed_symbols(account) if account.all_symbols else ()
        symbols = (*market, *unshown, *account.excluded)
        moment = Moment(
            now, symbols, self._ledger.active(), prices.get, self._obstacle, equity=lambda: equity
        )
        listed = passed(checks.allowed_symbol(moment, arguments.symbol))
        entry = checks.proposed(account, now, listed, arguments.position, kind)

        def find_backing(listed: str) -> Backing:
            backing = sources.backing(listed, entry.side, arguments.post_id)
            check_opposite_call(sources, backing, listed, entry.side)
            backing = with_numbers(sources, backing, listed, arguments)
            # The price at the post's own time is not on record, so no drift can show.
            return replace(backing, price_then=prices.get(listed))

        backing, opposite = passed(checks.make_way(moment, entry, find_backing))
        if (ended := list(map(self._ledger.imagine_exit, opposite))) and entry.terms.opposite_call == "close":
            return replace(ended[-1], closing="closed")
        moment = replace(moment, active=self._ledger.active())
        entry, _ = passed(checks.admit(moment, replace(entry, id=f"rerun{len(self.calls)}"), backing))
        return self._ledger.imagine_entry(entry)

    def _obstacle(self, entry: Executor) -> Refusal | None:
        """The guards as the status showed them, but for the room that this rerun has freed or taken."""
        facts, active = self._tick.facts, self._ledger.active()
        held = [one for one in active if not (one.closing and one.symbol == entry.symbol)]
        is_as_full = len(held) >= len(facts["executors"])
        blocks = [Block(**shown) for shown in facts["risk_state"]["blocks"]]
        blocks = [one for one in blocks if is_as_full or one.guard not in ("positions", "exposure")]
        account, shown = self._sources.definition.account(), facts["market_data"].get(entry.symbol, {})
        volume = shown.get("volume_24h") or account.min_daily_volume  # one that is not on record passes
        blocks += symbol_blocks(account, entry.symbol, Decimal(str(volume)))
        if _done(self.calls):
            blocks += room_blocks(account, active, entry)
        if not shown.get("price"):
            blocks.append(stale_block(entry.symbol))
        return next((block.refusal() for block in blocks if block.symbol in (None, entry.symbol)), None)


def _action(call: ToolCall) -> tuple[str | None, ...]:
    """What a command does, whatever its words."""
    args = call.args if isinstance(call.args, dict) else {}
    kind = "cancel" if args.get("only_unfilled") else args.get("type")
    update = [_number(args.get(name) or None) for name in _UPDATES if call.tool == UPDATE_POSITION.name]
    return call.tool, _coin(call), *map(str, (args.get("position"), kind, args.get("id"), *update))


def _number(value: object) -> object:
    """95, 95.0 and "95" are the same price."""
    if isinstance(value, list):
        return sorted(map(str, map(_number, value)))
    try:
        return exact(Decimal(str(value)))
    except InvalidOperation:
        return value


def _coin(call: ToolCall) -> str | None:
    named = isinstance(call.args, dict) and "symbol" in call.args
    return plain_symbol(normalise(str(call.args["symbol"]))) if named else None


def _request(call: ToolCall) -> str:
    if not isinstance(call.args, dict) or _is_malformed(call):
        return ""
    args = {
        name: _number(value) if name in (*_UPDATES, "entries") else value
        for name, value in call.args.items()
        if name != "note" and value is not None
    }
    post = str(args.get("post_id")).rpartition("/")[2]
    return to_json([call.tool, sorted((args | {"symbol": _coin(call), "post_id": post}).items())])


def _is_malformed(call: ToolCall) -> bool:
    try:
        find_tool((OPEN_AS_POSTED, UPDATE_POSITION, *CHANNEL_TOOLS, *MARKET_TOOLS), call.tool).validate(
            call.args
        )
    except Refusal:
        return True
    return False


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
