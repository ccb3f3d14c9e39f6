"""Under `costs: exchange`, simulated quantities follow the rules by which real orders are sized."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from engine.errors import Refusal
from engine.exchanges.venue import SymbolRules
from engine.live import sizing
from engine.money import ZERO, simulated_quantity
from engine.prices import Quote
from engine.trading.entries import all_entries
from engine.trading.executors import Executor
from engine.trading.levels import bracket
from engine.trading.plan import target_parts


def has_lots(trade: Executor) -> bool:
    return trade.terms.costs == "exchange" and trade.type == "position"


@dataclass(frozen=True, slots=True)
class Lots:
    """Where a symbol's rules are unknown, or costs are flat, any quantity will do."""

    rules_of: Callable[[str], SymbolRules | None]

    def check_entry(self, trade: Executor, quote: Quote | None) -> None:
        """The gate also asks about an entry that it could not size, which has no risk."""
        if quote and trade.risk is not None and (problem := self.problem(trade, quote.price)):
            raise Refusal(problem, "too_small")

    def problem(self, trade: Executor, price: Decimal) -> str | None:
        """Each entry of a ladder must be large enough by itself."""
        orders = [(one.amount, one.price) for one in all_entries(trade)] or [(trade.size, price)]
        if self._rules(trade) and not all(self.to_enter(trade, *order) for order in orders):
            return self.too_little(trade)
        return None

    def too_little(self, trade: Executor) -> str:
        rules = self._rules(trade)
        return sizing.too_small(trade, rules) if rules else "Too little was left to order"

    def to_enter(self, trade: Executor, amount: Decimal, price: Decimal) -> Decimal:
        """Zero if it is too little."""
        if (rules := self._rules(trade)) is None:
            return simulated_quantity(amount / price)
        quantity, stop = rules.round_quantity(amount / price), trade.stop_loss or bracket(trade, price)[0]
        return quantity if sizing.big_enough(trade.market, rules, quantity, price, stop) else ZERO

    def to_trim(self, trade: Executor) -> Decimal:
        if (rules := self._rules(trade)) is None:
            return trade.to_trim
        part = rules.round_quantity(trade.to_trim)
        return part if sizing.can_exit(trade, rules, part, trade.stop_loss or ZERO) else ZERO

    def targets(self, trade: Executor, stop: Decimal, targets: tuple[Decimal, ...]) -> tuple[Decimal, ...]:
        rules = self._rules(trade)
        return sizing.merged(trade, rules, stop, targets, len(targets)) if rules else targets

    def target_parts(self, trade: Executor) -> list[Decimal]:
        """A part that is too small to be ordered is zero, and goes with a later target."""
        if rules := self._rules(trade):
            return sizing.tranches(trade, rules, trade.stop_loss or ZERO)
        return [simulated_quantity(part) for part in target_parts(trade, trade.quantity)]

    def _rules(self, trade: Executor) -> SymbolRules | None:
        return self.rules_of(trade.symbol) if has_lots(trade) else None


NO_LOTS = Lots(lambda symbol: None)
