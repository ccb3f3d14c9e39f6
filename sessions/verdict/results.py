"""What a verdict says."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from engine.symbols import QUOTE

Answer = Literal["follow", "avoid", "too_early"]
ANSWERS: tuple[Answer, ...] = ("follow", "too_early", "avoid")  # best first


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
    reachable_claimed_wins: int  # those of them that a follower could have had by then
    reachable_wins: int  # all calls that ended in profit at their posted levels
    untradable: dict[str, int]  # calls that could not be traded at their posted levels, by reason
    edited_calls: int | None
    deleted_calls: int | None
    deleted_losers: int | None


@dataclass(frozen=True, slots=True)
class PerCall:
    """In percent of the size, net of costs. With luck taken out, it lies between `low` and `high`."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Part:
    calls: int
    pnl: Decimal
    per_call: float  # in percent


@dataclass(frozen=True, slots=True)
class Way:
    """One way of following. Its floats are percent of the size, for one call."""

    answer: Answer
    calls: int  # those that it traded
    per_call: PerCall
    size: Decimal
    before_costs: float
    lead: PerCall  # over the same trades at random times
    worthwhile: float  # the edge that avoid rules out
    by_coin: dict[str, Part]
    by_side: dict[str, Part]
    by_month: dict[str, Part]
    by_author: dict[str, Part] = field(default_factory=dict)  # where more than one person made the calls


@dataclass(frozen=True, slots=True)
class CallFill:
    at: datetime
    role: str  # an order's: entry, target, stop or exit
    price: Decimal
    quantity: Decimal
    fee: Decimal


@dataclass(frozen=True, slots=True)
class Ending:
    """A call's trade in one way. With none, it has only the reason."""

    outcome: str
    pnl: Decimal | None = None
    opened_at: datetime | None = None
    entry_price: Decimal | None = None
    closed_at: datetime | None = None
    exit_price: Decimal | None = None
    fills: list[CallFill] = field(default_factory=list)  # oldest first


@dataclass(frozen=True, slots=True)
class CallResult:
    post_id: int
    symbol: str
    side: str
    outcome: str  # in the better way: a trade's close reason, or why there was no trade
    pnl: Decimal | None
    posted_at: datetime
    link: str  # to the post
    ways: dict[str, Ending]
    trade_id: str | None  # the agent's own trade, where it has run
    claim_reachable: bool | None  # None unless the channel claimed a win that candles can check


@dataclass(frozen=True, slots=True)
class Move:
    """The price's average move in the call's direction. Hours below zero are those before it."""

    hours: int
    calls: int
    percent: float


@dataclass(frozen=True, slots=True)
class OwnResult:
    """The better way in one account, within the owner's capital and guards."""

    trades: int
    pnl: Decimal
    max_drawdown: Decimal
    capital: Decimal


@dataclass(frozen=True, slots=True)
class Assumed:
    fee_pct: Decimal | None  # None for the exchange's own
    slippage_pct: Decimal
    delay_seconds: int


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
    # A verdict of an earlier release has none of these.
    next_step: str = ""
    ways: dict[str, Way] = field(default_factory=dict)
    calls: list[CallResult] = field(default_factory=list)
    better_way: str = "agent"
    more_weeks: int | None = None  # what `more_trades` takes at this pace
    with_your_settings: OwnResult | None = None  # a record is that already
    hold_btc_only: tuple[datetime, datetime] | None = None  # where its candles cover just a part
    moves: list[Move] = field(default_factory=list)
    assumed: Assumed | None = None
    agent_settings: dict[str, Any] | None = None  # of a paper agent that follows in the better way
