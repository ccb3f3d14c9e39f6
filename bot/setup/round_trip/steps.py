"""The steps of a round trip. Each is asked of the gate, and passes only once the exchange shows it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from decimal import Decimal

from bot.service.markets import Markets
from bot.setup.findings import Finding
from bot.setup.round_trip.witness import Witness, settled
from engine.errors import UserError
from engine.exchanges.venue import SymbolRules, VenueError
from engine.money import ZERO, short, signed
from engine.risk.hands import Hands
from engine.secrets import describe
from engine.symbols import normalise, plain_symbol
from engine.trading.executors import Executor, Revision
from engine.trading.terms import Account, Terms

STEP_SECONDS = 60.0
_NOTE = "A round trip of `signaldesk doctor --trade`."
_LEVELS_PCT = Decimal(4)
# A half must still be enough to sell at the stop, after a fee and a move of the price.
_ABOVE_THE_MINIMUM = Decimal("1.15")
# A demo's books are thin in other coins, and BTC's smallest order is the largest.
_FIRST_CHOICES = tuple(map(normalise, ("SOL", "ETH", "XRP", "DOGE", "BTC")))
_SYMBOLS_TRIED = 6


class Trip:
    def __init__(self, markets: Markets, account: Account, witness: Witness, seconds: float) -> None:
        self._markets, self._engine, self._account = markets, markets.engine, account
        self._witness, self._venue, self._seconds = witness, witness.venue, seconds

    async def run(self, note: Callable[[Finding], None]) -> None:
        steps: dict[str, Callable[[], Awaitable[str]]] = {
            "account": self._prepare,
            "entry": self._enter,
            "stop": self._see_stop,
            "moved stop": self._move_stop,
            "partial close": self._close_half,
            "close": self._close,
        }
        failed = None
        for name, step in steps.items():
            if failed:
                note(Finding(name, "skip", f"It needs the step “{failed}”."))
                continue
            try:
                note(Finding(name, "ok", await step()))
            except (UserError, VenueError) as error:
                failed, message = name, describe(error)
                note(Finding(name, "fail", f"{message[0].upper()}{message[1:].rstrip('.')}."))

    async def end_what_is_open(self, note: Callable[[Finding], None]) -> None:
        async def still_open() -> str | None:
            return "The broker did not close the trade in time." if self._engine.ledger.active() else None

        self._markets.watch([])
        for trade in self._engine.ledger.active():
            self._engine.request_close(trade.id, _NOTE)
        try:
            await settled(still_open, self._seconds)
        except UserError as error:
            note(Finding("closing", "warn", str(error)))

    @property
    def _trade(self) -> Executor:
        return self._engine.ledger.everything()[0]

    async def _prepare(self) -> str:
        prices = self._markets.prices(*self._account.place)
        await prices.load()
        symbol = await self._free_symbol()
        rules, price = await self._venue.rules(symbol), (await self._venue.ticker(symbol)).ask
        # Half a step more, so that rounding down leaves both halves.
        cost = round((2 * _smallest(rules, price) + rules.step / 2) * price * Decimal("1.002"), 2)
        terms = Terms(
            capital=100 * cost,
            position_cost=cost,
            max_daily_loss=cost,
            stop_loss_pct=_LEVELS_PCT,
            take_profit_pct=_LEVELS_PCT,
            entry_poll_attempts=3,
            entry_poll_seconds=Decimal(2),
        )
        self._account = replace(self._account, symbols=(symbol,), all_symbols=False, terms=terms)
        await self._markets.preflight(self._account)
        return f"The keys and the account's modes pass. It trades about {cost} {rules.quote} of {symbol}."

    async def _free_symbol(self) -> str:
        def rank(symbol: str) -> int:
            return (*_FIRST_CHOICES, plain_symbol(symbol)).index(plain_symbol(symbol))

        listed = (
            one for one in self._engine.listed_symbols(self._account) if not self._account.excludes(one)
        )
        tried = sorted(listed, key=rank)[:_SYMBOLS_TRIED]
        for symbol in tried:
            if (await self._venue.rules(symbol)).trading and await self._witness.claim(symbol):
                return symbol
        if not tried:
            raise UserError("None of the agent's symbols trades there. Change `symbols`")
        raise UserError(f"The account has a position or an order in each of {', '.join(tried)}. Close one")

    async def _enter(self) -> str:
        symbol, prices = self._witness.symbol, self._engine.prices(self._account)

        async def unpriced() -> str | None:
            return f"no current price of {symbol} came" if prices.stale(symbol) else None

        async def unfilled() -> str | None:
            return await self._other_holding() if self._trade.status == "open" else "the entry did not fill"

        self._markets.watch([self._account])
        await settled(unpriced, self._seconds)
        self._engine.open_position(self._account, symbol, "long", _NOTE)
        await self._while_open(unfilled)
        trade = self._trade
        return f"Bought {short(trade.quantity)} at {short(trade.entry_price or ZERO)}, as the exchange shows."

    async def _see_stop(self) -> str:
        await self._while_open(self._other_stop)
        return f"The exchange shows one stop for all of it, at {short(self._trade.stop_loss or ZERO)}."

    async def _move_stop(self) -> str:
        trade, rules = self._trade, await self._venue.rules(self._witness.symbol)
        assert trade.stop_loss and trade.entry_price
        nearer = rules.round_price(trade.stop_loss + (trade.entry_price - trade.stop_loss) / 4)
        if Hands(self._engine).revise(trade, Revision(stop=nearer, note=_NOTE)).stop_loss != nearer:
            raise UserError(f"the gate did not move the stop to {short(nearer)}")
        return await self._see_stop()

    async def _close_half(self) -> str:
        async def unsold() -> str | None:
            if not self._trade.sold:
                return "no part was sold"
            return await self._other_holding() or await self._other_stop()

        Hands(self._engine).revise(self._trade, Revision(close_percent=Decimal(50), note=_NOTE))
        await self._while_open(unsold)
        trade = self._trade
        return f"Sold {short(trade.sold)}. The exchange shows the other {short(trade.held)}, and its stop."

    async def _close(self) -> str:
        async def unclosed() -> str | None:
            if self._trade.active:
                return "the trade did not close"
            return await self._other_holding() or await self._witness.left_open(self._trade)

        self._engine.request_close(self._trade.id, _NOTE)
        await settled(unclosed, self._seconds)
        trade = self._trade
        result = f"{signed(trade.pnl())} {trade.quote}, after fees of {short(trade.fees)}"
        return f"Closed at an average of {short(trade.exit_price or ZERO)}. The result is {result}."

    async def _while_open(self, problem: Callable[[], Awaitable[str | None]]) -> None:
        async def unless_ended() -> str | None:
            return await problem() if self._trade.active else None

        await settled(unless_ended, self._seconds)
        if not (trade := self._trade).active:
            raise UserError(f"the trade ended early: {trade.detail or trade.close_reason}")

    async def _other_holding(self) -> str | None:
        theirs, ours = await self._witness.held(), self._trade.held
        return (
            None if theirs == ours else f"the exchange shows {short(theirs)} held, and the desk {short(ours)}"
        )

    async def _other_stop(self) -> str | None:
        rules = await self._venue.rules(self._witness.symbol)
        stops = [one for one in await self._witness.orders(self._trade) if one.type == "stop"]
        trade = self._trade
        wanted = rules.round_quantity(trade.held), rules.round_price(trade.stop_loss or ZERO)
        if [(one.quantity, one.price) for one in stops] == [wanted]:
            return None
        shown = ", ".join(f"{short(one.quantity)} at {short(one.price or ZERO)}" for one in stops) or "none"
        return f"one stop of {short(wanted[0])} at {short(wanted[1])} is due, and the exchange shows {shown}"


def _smallest(rules: SymbolRules, price: Decimal) -> Decimal:
    """The least that can be bought and sold by itself."""
    least = max(rules.min_notional, rules.min_reduction) * _ABOVE_THE_MINIMUM / price
    return rules.round_quantity(max(least, rules.min_quantity)) + rules.step
