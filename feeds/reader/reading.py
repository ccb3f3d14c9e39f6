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


@dataclass(frozen=True, slots=True)
class Reading:
    kind: Kind
    calls: tuple[Call, ...] = ()
    closes: tuple[Call, ...] = ()  # what an entry says to close before its calls are opened
    closes_all: tuple[Side, ...] = ()  # the sides that "close all" or "close all shorts" covers
    # Of the symbols that it closes, those of which only a waiting entry is meant.
    cancels: tuple[str, ...] = field(default=(), compare=False)
    cancels_all: tuple[Side, ...] = field(default=(), compare=False)  # as in "cancel all orders"

    @property
    def exits(self) -> tuple[Call, ...]:
        return self.calls if self.kind == "exit" else self.closes

    @property
    def entries(self) -> tuple[Call, ...]:
        return self.calls if self.kind == "entry" else ()
