"""The two limits that bind all agents of one mode together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

from engine.clock import minute_text, start_of_day
from engine.money import ONE, ZERO, fraction
from engine.risk.block import Block
from engine.risk.size import loss_at_stop
from engine.symbols import QUOTE
from engine.trading.costs import Costs
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.terms import Account, Limit, Mode, amount_of, limit_text
from engine.views.currencies import currency_of

if TYPE_CHECKING:
    from engine.risk.guards import Guards

DESK_LOSS = "desk_daily_loss"


@dataclass(frozen=True, slots=True)
class DeskLimits:
    """Each is an amount, or a percentage of the mode's equity. None is off."""

    max_daily_loss: Limit | None = None
    max_open_risk: Limit | None = None


@dataclass(frozen=True, slots=True)
class Standing:
    """All agents of a mode, on every exchange. A limit of None is off."""

    mode: Mode
    daily_pnl: Decimal
    max_daily_loss: Decimal | None
    open_risk: Decimal
    max_open_risk: Decimal | None
    currency: str = QUOTE


class DeskGuards:
    def __init__(self, ledger: Ledger, guards: "Guards", costs: Costs) -> None:
        self.limits = DeskLimits()
        self.accounts: Callable[[], Sequence[Account]] = tuple
        self._ledger, self._db, self._guards, self._costs = ledger, ledger.db, guards, costs

    def standing(self, mode: Mode) -> Standing:
        today, pnl, equity = start_of_day(self._db.clock.now()), ZERO, ZERO
        accounts = {one.agent: one for one in self.accounts() if one.mode == mode}
        for account in accounts.values():
            marks = self._guards.observe(account)
            pnl += marks.last - marks.day_start
            equity += account.terms.capital + marks.day_start
        # An agent that is archived, or in another mode by now, has still lost what it lost today.
        for row in self._db.rows("SELECT id FROM agents"):
            stored = None if row["id"] in accounts else self._db.recall(f"marks:{row['id']}:{mode}")
            if stored and datetime.fromisoformat(stored[0]) >= today:
                pnl += self._ledger.realised(row["id"], mode) - Decimal(stored[2])
        equity = min(equity, Decimal(self._db.recall(f"wallet:{mode}", equity)))
        loss, risk = (
            None if one is None else amount_of(one, equity)
            for one in (self.limits.max_daily_loss, self.limits.max_open_risk)
        )
        at_risk = open_risk((one for one in self._ledger.active() if one.mode == mode), self._costs)
        return Standing(mode, pnl, loss, at_risk, risk, currency_of(self._db, mode))

    def observe(self, mode: Mode) -> None:
        """Trips the daily loss limit for each of the mode's agents, also one that is made later that day."""
        if self.limits.max_daily_loss is None:
            return
        tomorrow, key = start_of_day(self._db.clock.now()) + timedelta(days=1), f"{DESK_LOSS}:{mode}"
        if self._db.recall(key) != tomorrow.isoformat():
            now = self.standing(mode)
            if now.daily_pnl >= 0 or -now.daily_pnl < (now.max_daily_loss or ZERO):
                return
            self._db.remember(key, tomorrow.isoformat())
        limit = limit_text(self.limits.max_daily_loss, currency_of(self._db, mode))
        reason = f"Daily loss limit of {limit} for all {mode} agents reached"
        for account in (one for one in self.accounts() if one.mode == mode):
            self._guards.block(account.agent, mode, Block(DESK_LOSS, reason, minute_text(tomorrow), tomorrow))

    def lift(self) -> None:
        """For a daily limit that the owner has loosened. It trips again if the loss is past that one too."""
        for row in self._db.rows("SELECT agent, mode FROM blocks WHERE guard = ?", DESK_LOSS):
            self._db.remember(f"{DESK_LOSS}:{row['mode']}", None)
            self._guards.lift(row["agent"], row["mode"], DESK_LOSS)

    def over_open_risk(self, trade: Executor) -> Block | None:
        """Whether the limit would be passed with this trade, new or changed."""
        limit = None if self.limits.max_open_risk is None else self.standing(trade.mode).max_open_risk
        others = (one for one in self._ledger.active() if one.mode == trade.mode and one.id != trade.id)
        if limit is None or (risk := open_risk([*others, trade], self._costs)) <= limit:
            return None
        reason = (
            f"All {trade.mode} stops together would lose {risk:.2f} {currency_of(self._db, trade.mode)}, "
            f"over the desk's open risk limit of {limit:.2f}"
        )
        return Block("open_risk", reason, "a trade ends or its stop tightens")


def open_risk(trades: Iterable[Executor], costs: Costs) -> Decimal:
    """The loss if every entry fills and every stop is hit. A locked-in gain offsets nothing."""
    return sum((max(_risk(trade, costs), ZERO) for trade in trades), ZERO)


def _risk(trade: Executor, costs: Costs) -> Decimal:
    if trade.type == "grid":
        return trade.size * fraction(trade.terms.grid_range_pct + trade.terms.grid_stop_pct)
    price = trade.entry_price or (trade.posted and trade.posted.then) or ONE
    return loss_at_stop(trade, price, costs)
