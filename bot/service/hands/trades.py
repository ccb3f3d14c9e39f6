"""The owner opens, trims and moves a trade."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from bot.service.confirm_tokens import ConfirmationNeeded
from bot.service.hands.text import call_text, change_text, plan_text
from bot.service.queries import Queries
from bot.service.runtime import Runtime
from engine.errors import Refusal, UserError
from engine.exchanges.venue import VenueError
from engine.live.broker import LiveBroker
from engine.live.sizing import most_targets
from engine.risk.hands import Change, Hands, OwnCall
from engine.secrets import describe
from engine.symbols import normalise, same_coin
from engine.trading.executors import Executor, Revision
from engine.trading.terms import Account, Positive
from feeds.posts import Post
from feeds.reader import Call, read
from sessions.toolbox.own_calls import EXAMPLE as EXAMPLE
from sessions.toolbox.own_calls import MAX_CALL_CHARS, skipped_call, typed_call
from sessions.toolbox.own_calls import OwnLevels as OwnLevels
from sessions.toolbox.sources import source_key, spellings

_CLOSED = "Closed by the owner."
_NUMBER: TypeAdapter[Decimal] = TypeAdapter(Positive)


@dataclass(frozen=True, slots=True)
class Opening:
    """As the owner typed it. With `version_id`, the call is that post's."""

    agent: str
    text: str = ""
    cost: str | None = None
    quoted: bool = False  # the text is a channel's, as when forwarded
    version_id: int | None = None
    symbol: str | None = None  # which of a post's calls


@dataclass(frozen=True, slots=True)
class Move:
    """As the owner typed it."""

    trade_id: str
    stop: str | None = None
    targets: str | None = None
    entries: str | None = None
    percent: str | None = None  # to close
    cancel_entries: bool = False


@dataclass(frozen=True, slots=True)
class Preview:
    text: str
    trade: Executor  # as it would then be
    seen: str  # give it back with the command, which is then refused if things have changed since
    raises_risk: bool = True


class OwnersHands:
    def __init__(self, runtime: Runtime, queries: Queries) -> None:
        self._runtime, self._queries, self._engine = runtime, queries, runtime.engine
        self._hands = Hands(runtime.engine)

    def addressed(self, text: str) -> Opening:
        """A leading name chooses the agent, unless it is the call's coin. With none, `agent` is empty."""
        self._queries.refresh()
        first, *rest = text.split(maxsplit=1) or [""]
        names = [one for one in self._queries.loaded_agents if one.casefold() == first.casefold()]
        if names and rest and self.calls_in(rest[0], name := first if first in names else names[0]):
            return Opening(name, rest[0])
        if not any(self.calls_in(text, name) for name in (None, *self._queries.loaded_agents)):
            raise UserError(f"There is no call in this. Write a coin, a side and any prices, as “{EXAMPLE}”.")
        is_word = re.fullmatch(r"[^\W\d_][\w.-]*", first) and not self.calls_in(f"{first} BTC")  # and no side
        if is_word and rest and self.calls_in(rest[0]) == self.calls_in(text) != ():
            # It may be a name with a slip in it, and the trade must not go to another agent.
            self._queries.agent(first)
        return Opening("", text)

    def calls_in(self, text: str, name: str | None = None) -> tuple[Call, ...]:
        agent = self._queries.loaded_agents.get(name or "")
        aliases = spellings(self._engine, agent.definition) if agent else {}
        return read(text[:MAX_CALL_CHARS], aliases=aliases).entries

    def untraded_calls(self, name: str, version_id: int) -> dict[int, Call]:
        """Of the post as it reads now, by their place in it."""
        post = self._as_it_reads_now(version_id)
        earlier = self._engine.ledger.backed_by(name, source_key(post))
        taken = [one for one in earlier if one.active or one.opened_at]
        calls = () if post.change == "deleted" else self.calls_in(post.text, name)
        return {
            number: call
            for number, call in enumerate(calls)
            if not any(_is_in(one, call.symbol) for one in taken)
        }

    async def preview_open(self, opening: Opening) -> Preview:
        account, call = await self._call(opening)
        trade = self._hands.plan(account, call)
        if isinstance(broker := self._engine.broker(trade), LiveBroker):
            await broker.check_size(trade)
        note = await self._merged_targets_note(trade, len(trade.posted.targets) if trade.posted else 1)
        price = self._engine.price(trade)
        assert price is not None  # or the gate would have refused it
        return Preview(
            plan_text(trade, price, self._engine.costs) + note,
            trade,
            f"{trade.mode} {trade.risk} {_version(call)}",
        )

    async def open(
        self, opening: Opening, *, confirmed: bool = False, seen: str | None = None
    ) -> tuple[Executor, str]:
        preview = await self.preview_open(opening)
        if not confirmed:
            raise ConfirmationNeeded(preview.text, preview.seen)
        mode, risk, *version = (seen or preview.seen).split()
        account, call = await self._call(opening)
        if mode != account.mode:
            raise UserError(f"{account.agent} is now {account.mode}. Nothing was opened: ask again.")
        if version and version != [_version(call)]:
            raise UserError("The post has changed since its plan was shown. Nothing was opened: ask again.")
        trade = self._hands.open(account, call, Decimal(risk))
        return trade, f"{preview.text}\nQueued as {trade.id}."

    async def preview_move(self, move: Move) -> Preview:
        change = await self._change(move)
        note = await self._merged_targets_note(change.after, len(_revision(move).targets))
        return Preview(change_text(change) + note, change.after, _state(change.before), change.raises_risk)

    async def move(
        self, move: Move, *, confirmed: bool = False, seen: str | None = None
    ) -> tuple[Executor, str]:
        """The trade, and what was done. Only what raises the risk must be `confirmed`."""
        change = await self._change(move)
        if seen is not None and seen != _state(change.before):
            raise UserError(f"{move.trade_id} has changed since that was shown. Nothing was done: ask again.")
        if change.raises_risk and not confirmed:
            raise ConfirmationNeeded(change_text(change), _state(change.before))
        return self._hands.revise(change.before, _revision(move)), change_text(change)

    async def close(self, trade_id: str, percent: str | None = None) -> tuple[Executor, str]:
        """A whole close needs no price and no answer from the exchange."""
        if percent is not None and _revision(move := Move(trade_id, percent=percent)).close_percent != 100:
            return await self.move(move)
        if not (trade := self._queries.trade(trade_id)).active or trade.closing:
            raise UserError(f"{trade.id} is {'closing' if trade.active else trade.status} already.")
        trade = self._engine.request_close(trade.id, _CLOSED)
        state = "closing at market" if trade.active else "cancelled"
        return trade, f"{trade.symbol} {trade.label} ({trade.id}) is {state}."

    async def _change(self, move: Move) -> Change:
        trade, asked = self._queries.trade(move.trade_id), _revision(move)
        if trade.active and isinstance(broker := self._engine.broker(trade), LiveBroker):
            await broker.check_change(self._hands.preview(trade, asked).after)
        # Nothing is awaited from here to the command, so the trade is as it is shown.
        return self._hands.preview(self._queries.trade(trade.id), asked)

    async def _call(self, opening: Opening) -> tuple[Account, OwnCall]:
        definition = self._queries.agent(opening.agent).definition
        aliases = spellings(self._engine, definition)
        cost = _number(opening.cost, "cost") if opening.cost is not None else None
        if opening.version_id is None:
            call = typed_call(aliases, self._chosen_text(opening), cost, quoted=opening.quoted)
        else:
            post = self._as_it_reads_now(opening.version_id)
            call = skipped_call(aliases, post, cost, opening.symbol)
            earlier = self._engine.ledger.backed_by(definition.name, source_key(post))
            if any(one.active and _is_in(one, call.symbol) for one in earlier):
                raise Refusal("This call is being traded already", "duplicate")
        await self._engine.look_up(definition.account(), [call.symbol])
        return self._queries.agent(opening.agent).definition.account(), call

    async def _merged_targets_note(self, trade: Executor, targets: int) -> str:
        """A plan must not promise more targets than the trade's share of the exchange's stops can carry."""
        if targets < 2 or not isinstance(broker := self._engine.broker(trade), LiveBroker):
            return ""
        try:
            room = most_targets(trade, await broker.venue.rules(trade.symbol))
        except VenueError as error:
            raise UserError(f"The exchange could not be asked: {describe(error)}") from error
        if room >= targets:
            return ""
        sharers = trade.terms.max_positions_per_symbol
        advice = " A lower max_positions_per_symbol gives a new trade more." if sharers > 1 else ""
        merged = f"The exchange has room for {room} of these {targets} targets, so the farther ones merge in."
        return f"\n{merged}{advice}"

    def _as_it_reads_now(self, version_id: int) -> Post:
        posts = self._runtime.workspace.posts
        return posts.versions(*posts.version(version_id).key)[-1]

    def _chosen_text(self, opening: Opening) -> str:
        """Of a text with several calls, the chosen one is written out alone."""
        calls = self.calls_in(opening.text, opening.agent)
        chosen = [one for one in calls if one.symbol == opening.symbol]
        return call_text(chosen[0]) if len(calls) > 1 and len(chosen) == 1 else opening.text


def _is_in(trade: Executor, symbol: str) -> bool:
    return same_coin(normalise(trade.symbol.removesuffix(trade.quote)), symbol)


def _version(call: OwnCall) -> str:
    return str(call.backing.source and call.backing.source.version_id)


def _state(trade: Executor) -> str:
    return f"{trade.status} {len(trade.revisions)} {trade.quantity} {trade.sold}"


def _revision(move: Move) -> Revision:
    stop: Decimal | Literal["entry"] | None = None
    if move.stop is not None:
        is_entry = move.stop.strip().lower() in ("entry", "be", "breakeven")
        stop = "entry" if is_entry else _number(move.stop, "stop")
    percent = None if move.percent is None else _number(move.percent, "part to close")
    if percent and percent > 100:
        raise UserError("The part to close is at most 100%.")
    levels = (_numbers(move.targets, "target"), _numbers(move.entries, "entry"))
    return Revision(stop, *levels, percent, move.cancel_entries, _CLOSED)


def _numbers(typed: str | None, name: str) -> tuple[Decimal, ...]:
    """Beside spaces or another separator, a comma between digits is a decimal one."""
    if typed is None:
        return ()
    if re.fullmatch(r"0,\d+", typed.strip()):  # 0 is no price, so this is no list
        return (_number(typed, name),)
    items = (
        re.split(r",?\s+|[;/]", typed.strip()) if re.search(r"[\s;/]", typed.strip()) else typed.split(",")
    )
    if any(re.fullmatch(r"0\d+|0", item) for item in items[1:] + items[:1] * (len(items) > 1)):
        raise UserError(
            f"{typed[:40]!r} is ambiguous. Write each {name} with a dot, and spaces between them."
        )
    return tuple(_number(item, name) for item in items if item) or (_number(typed, name),)


def _number(typed: str, name: str) -> Decimal:
    text, scale = re.subn(r"(?i)(?<=\d)k$", "", typed.strip())
    try:
        return _NUMBER.validate_python(text) * Decimal(1000) ** scale
    except ValidationError as error:
        message = error.errors()[0]["msg"]
        why = message.removeprefix("Value error, ") if "ambiguous" in message else "write a number above 0"
        raise UserError(f"The {name} {typed[:40]!r}: {why}.") from error
