"""What a verdict says."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from engine.symbols import QUOTE

Answer = Literal["follow", "avoid", "too_early"]


@dataclass(frozen=True, slots=True)
class Interval:
    """Where a result lies once luck is taken out. It holds at 95%, however often it is asked for."""

    low: Decimal
    high: Decimal


@dataclass(frozen=True, slots=True)
class Book:
    trades: int
    pnl: Decimal
    interval: Interval
    win_rate: float | None
    max_drawdown: Decimal
    pnl_without_best: Decimal
    curve: list[tuple[datetime, Decimal]]  # net P&L so far, open trades included, at the end of each day


@dataclass(frozen=True, slots=True)
class Lead:
    """The deciding book less the same trades at random times."""

    pnl: Decimal
    interval: Interval


@dataclass(frozen=True, slots=True)
class DelayResult:
    seconds: int
    trades: int
    pnl: Decimal


@dataclass(frozen=True, slots=True)
class Conduct:
    """Edits and deletions are None on history, which does not show them."""

    posts: int
    calls: int
    reposts: int
    claimed_wins: int  # calls that the channel later said had won
    reachable_claimed_wins: int  # those of them on which its posted levels took a profit
    reachable_wins: int  # the same, of all calls
    untradable: dict[str, int]  # calls that could not be traded at their posted levels, by reason
    edited_calls: int | None
    deleted_calls: int | None
    deleted_losers: int | None


@dataclass(frozen=True, slots=True)
class Verdict:
    verdict: Answer
    reason: str
    more_trades: int | None  # None once decided, and when no number of trades like these would decide
    subject: str  # a channel's title is a stranger's text
    basis: Literal["history", "record"]
    made_at: datetime
    since: datetime
    until: datetime
    deciding_book: str
    setup: str  # what the deciding book ran
    books: dict[str, Book]
    lead: Lead
    model_cost: Decimal
    channel: Conduct
    delays: list[DelayResult]
    biases: list[str]
    quote: str = QUOTE  # the currency of its amounts
    candles_from: list[str] = field(default_factory=list)  # other exchanges, whose candles stood in
