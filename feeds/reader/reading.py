"""What the reader makes of a post."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from feeds.reader.vocabulary import Side

Kind = Literal["entry", "exit", "update", "noise"]


@dataclass(frozen=True, slots=True)
class Call:
    symbol: str  # as the post spells it, written BTCUSDT or 1000PEPEUSDT
    side: Side | None  # always known for an entry
    entry: tuple[Decimal, ...] = ()  # none (at market), one price, or a zone as low and high
    stop: Decimal | None = None
    targets: tuple[Decimal, ...] = ()  # nearest first
    entries: tuple[Decimal, ...] = field(default=(), compare=False)  # every entry price, in posted order
    at_market: bool = field(default=False, compare=False)  # "now" or "CMP", alone or as the first entry
    breakout: bool = field(default=False, compare=False)  # "buy above", "sell below", "on a break of"
    is_doubtful: bool = field(default=False, compare=False)  # its only number may be no price: "call 86"


@dataclass(frozen=True, slots=True)
class Action:
    """What a follow-up asks of a trade that is under way."""

    action: Literal["move_stop", "close_part", "cancel_entries", "set_targets"]
    symbol: str | None = None  # None when the post names no coin
    side: Side | None = None  # only when the post says it
    stop: Decimal | Literal["entry"] | None = None
    percent: Decimal | None = None  # of what is held, above 0 and below 100
    targets: tuple[Decimal, ...] = ()  # in posted order


@dataclass(frozen=True, slots=True)
class Reading:
    kind: Kind
    calls: tuple[Call, ...] = ()
    closes: tuple[Call, ...] = ()  # what an entry says to close before its calls are opened
    closes_all: tuple[Side, ...] = ()  # the sides that "close all" or "close all shorts" covers
    # Of the symbols that it closes, those of which only a waiting entry is meant.
    cancels: tuple[str, ...] = field(default=(), compare=False)
    cancels_all: tuple[Side, ...] = field(default=(), compare=False)  # as in "cancel all orders"
    actions: tuple[Action, ...] = field(default=(), compare=False)  # in posted order, cancels first

    @property
    def exits(self) -> tuple[Call, ...]:
        return self.calls if self.kind == "exit" else self.closes

    @property
    def entries(self) -> tuple[Call, ...]:
        return self.calls if self.kind == "entry" else ()
