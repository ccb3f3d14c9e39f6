"""What a trade loses at its stop, and the size and leverage that follow from that. All pure."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import ROUND_DOWN, Decimal

from engine.errors import Refusal
from engine.money import ZERO, fraction, short
from engine.trading.costs import Costs
from engine.trading.entries import Entry, is_breakout, rests, waiting_entries, worst_fill
from engine.trading.executors import Executor
from engine.trading.levels import bracket

# The liquidation lies a quarter further off than the stop, after a small coin's maintenance margin.
_LIQUIDATION_BEYOND_STOP = Decimal("1.25")
_MAINTENANCE_MARGIN = Decimal("0.02")
_CENT = Decimal("0.01")


def sized(
    entry: Executor, price: Decimal, costs: Costs, equity: Callable[[], Decimal], others: Sequence[Executor]
) -> Executor:
    """The entry with its leverage, size and risk. `others` are the trades that share its symbol."""
    terms, stop = entry.terms, stop_of(entry, price, costs)
    leverage = min(terms.leverage if entry.market == "futures" else 1, safe_leverage([entry], price, costs))
    if others and entry.mode != "paper":
        # An exchange keeps one leverage for a symbol, and one liquidation price for a position.
        leverage = others[0].leverage
        refuse_near_liquidation(replace(entry, leverage=leverage), others, price, costs)
    cost = terms.position_cost * min(leverage, terms.leverage)
    entry = replace(entry, leverage=leverage, cost=cost, initial_stop=stop)
    if (allowed := terms.risk_allowed(equity)) is not None:
        share = allowed / max(loss_at_stop(entry, price, costs), allowed, _CENT)
        entry = replace(entry, cost=(entry.size * share).quantize(_CENT, ROUND_DOWN))
        if entry.size <= 0:
            raise Refusal(
                "`risk_per_trade` leaves nothing to trade with. Raise it, or `capital`", "too_small"
            )
    return replace(entry, risk=loss_at_stop(entry, price, costs).quantize(Decimal("1e-8")))


def loss_at_stop(trade: Executor, price: Decimal, costs: Costs) -> Decimal:
    """With costs, on what is held and every entry that still waits. Below zero, it is a sure gain."""
    stop = stop_of(trade, price, costs)
    held = trade.held * _unit_loss(trade, trade.entry_price, stop, costs) if trade.entry_price else ZERO
    coming = _unfilled(replace(trade, stop_loss=stop), price, costs)
    return held + sum(
        amount / fill * _unit_loss(trade, fill, stop, costs, rest) for fill, amount, rest in coming
    )


def within_risk(trade: Executor, entry: Entry | None, fill: Decimal, costs: Costs) -> Decimal:
    """What to spend on an entry at this price. Sized by risk, a worse price than planned buys less."""
    amount = entry.amount if entry else trade.size
    if trade.terms.risk_per_trade is None or trade.risk is None:
        return amount
    stop, resting = trade.stop_loss or bracket(trade, fill)[0], entry is not None and rests(trade, entry)
    loss, allowed = amount / fill * _unit_loss(trade, fill, stop, costs, resting), trade.risk
    if entry:
        planned = _planned_fill(trade, entry, costs)
        allowed = amount / planned * max(_unit_loss(trade, planned, stop, costs, resting), ZERO)
    return amount * allowed / loss if loss > allowed else amount


def stop_of(trade: Executor, price: Decimal, costs: Costs) -> Decimal:
    """Where its stop is, or will be once it opens."""
    if trade.stop_loss:
        return trade.stop_loss
    first = next(iter(_unfilled(trade, price, costs)), (price,))[0]
    return bracket(trade, first)[0]


def safe_leverage(trades: Sequence[Executor], price: Decimal, costs: Costs) -> int:
    """The most at which every stop of one position lies well inside its liquidation price."""
    entries = [fill.price for trade in trades for fill in trade.entry_fills]
    entries += [fill for trade in trades for fill, _, _ in _unfilled(trade, price, costs)]
    entries += [worst_fill(trade, one) for trade in trades for one in waiting_entries(trade)]
    stops = [(trade.direction, stop_of(trade, price, costs)) for trade in trades]
    widest = max((way * (1 - stop / entry) for way, stop in stops for entry in entries), default=ZERO)
    return max(1, int(1 / (max(widest, ZERO) * _LIQUIDATION_BEYOND_STOP + _MAINTENANCE_MARGIN)))


def refuse_near_liquidation(
    trade: Executor, others: Sequence[Executor], price: Decimal, costs: Costs
) -> None:
    """On paper each trade is a position of its own."""
    position = [trade, *(other for other in others if other.side == trade.side and trade.mode != "paper")]
    if trade.leverage > safe_leverage(position, price, costs):
        raise Refusal(
            f"With a stop at {short(stop_of(trade, price, costs))}, the {trade.symbol} position could be "
            f"liquidated first at its {trade.leverage}x leverage. A lower `leverage` leaves more room",
            "liquidation",
        )


def _unfilled(trade: Executor, price: Decimal, costs: Costs) -> list[tuple[Decimal, Decimal, bool]]:
    """The price, the amount and whether it rests, for each fill that is still to come."""
    if trade.posted and trade.posted.zone:
        return [
            (_planned_fill(trade, one, costs), one.amount, rests(trade, one))
            for one in waiting_entries(trade)
        ]
    return [] if trade.quantity else [(costs.slipped(price, trade.entry_side), trade.size, False)]


def _planned_fill(trade: Executor, entry: Entry, costs: Costs) -> Decimal:
    """An entry that the price was already past when it was called is planned at that price."""
    resting, then = rests(trade, entry), trade.posted and trade.posted.then
    price = entry.price if resting or is_breakout(trade) or not then else then
    return costs.of(trade, resting=resting).slipped(price, trade.entry_side)


def _unit_loss(trade: Executor, fill: Decimal, stop: Decimal, costs: Costs, resting: bool = False) -> Decimal:
    """On one coin."""
    leaving = costs.of(trade)
    out = leaving.slipped(stop, trade.exit_side)
    fees = fill * fraction(costs.of(trade, resting=resting).fee_pct) + out * fraction(leaving.fee_pct)
    return trade.direction * (fill - out) + fees
