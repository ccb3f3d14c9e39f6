"""The ids of real orders. Each names its trade, so that it is known as ours where the record lacks it."""

import re
from dataclasses import dataclass
from typing import Literal

_ID = re.compile(r"(?P<trade>sd[0-9a-f]{12})(?:(?P<letter>[est])(?P<number>\d+)(?P<run>r[0-9a-f]+)?)?")


@dataclass(frozen=True, slots=True)
class OrderId:
    trade: str
    letter: str  # the first of its role
    number: int  # its place among the trade's orders
    run: str = ""  # tells it from an order of that number that a restored backup has forgotten

    @classmethod
    def parse(cls, text: str) -> "OrderId | None":
        if found := _ID.fullmatch(text):
            return cls(found["trade"], found["letter"] or "e", int(found["number"] or 0), found["run"] or "")
        return None

    def __str__(self) -> str:
        return f"{self.trade}{self.letter}{self.number}{self.run}" if self.number or self.run else self.trade


def attached_id(entry_id: str, which: str = "") -> str:
    """Names a stop that the exchange placed for an entry. `which` tells several apart."""
    return f"{entry_id}x{which}"


def carrier_id(order_id: str) -> str | None:
    """The entry that this stop was attached to."""
    entry_id, mark, _ = order_id.partition("x")
    return entry_id if mark and OrderId.parse(entry_id) else None


def bracket_id(stop_id: str) -> str:
    return f"{stop_id}b"


def leg_id(bracket: str, role: Literal["stop", "target"]) -> str:
    """A target is numbered straight after its stop. A bracket that is not ours keeps its name."""
    stop = OrderId.parse(bracket.removesuffix("b"))
    if stop is None:
        return bracket
    return str(stop if role == "stop" else OrderId(stop.trade, "t", stop.number + 1, stop.run))
