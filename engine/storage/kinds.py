"""The events that the desk acts on or tells of, and what each says. A new field needs a default.

Write one with `Database.announce`, and read it with `Event.facts`. An event that only vouches for a row,
with a copy of its columns for the audit, is written with `Database.record`.
"""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, dataclass_transform


@dataclass_transform()
class Facts:
    def __init_subclass__(cls) -> None:
        dataclass(cls)


class Happened(Facts):
    kind: Literal[
        "desk_started",
        "desk_stopped",
        "clock_right",
        "prices_back",
        "agent_recovered",
        "bot_recovered",
        "model_back",
    ]


class Trouble(Facts):
    kind: Literal[
        "alert",
        "agent_failing",
        "tick_warning",
        "task_failed",
        "bot_problem",
        "bot_update_failed",
        "model_down",
        "verdict_avoid",
    ]
    reason: str
    trade_id: str | None = None
    symbol: str | None = None
    tick_id: int | None = None
    task: str | None = None


class Gap(Facts):
    kind: Literal["prices_down", "bot_gap", "downtime_unsettled"]
    since: datetime
    symbols: list[str] | None = None
    trade_id: str | None = None
    symbol: str | None = None
    reason: str | None = None


class TradeNews(Facts):
    """What the ledger says of a trade: all of it as it then stood, or the fields that changed."""

    trade_id: str
    trade: dict[str, Any] | None = None
    checks: list[str] | None = None
    waiting_for: str | None = None
    held: Decimal = Decimal(0)
    stop_loss: Decimal = Decimal(0)
    side: str = ""
    price: Decimal = Decimal(0)
    quantity: Decimal = Decimal(0)


class Blocked(Facts):
    mode: str
    block: Any
    kind: str = "guard_blocked"


class PostStored(Facts):
    channel_id: int
    post_id: int
    version: int
    version_id: int
    change: str
    context: bool
    text_sha256: str
    images: tuple[str, ...]
    kind: str = "post"


class FeedChanged(Facts):
    kind: Literal["feed_down", "feed_up"]
    channel: str | None
    reason: str | None = None


class SourceChanged(Facts):
    trade_id: str
    change: Literal["edited", "deleted"]
    before: int
    after: int
    image_gone: bool
    flipped_to: str | None
    kind: str = "source_changed"


class Refused(Facts):
    code: str
    symbol: str
    reason: str


class Skip(Facts):
    channel: str
    post_id: int
    version_id: int
    tick_id: int
    reason: str
    kind: str = "skip"
    refused: tuple[Refused, ...] = ()  # the entries that it called for


class Answer(Facts):
    directive_id: int
    tick_id: int
    decision: str
    text: str
    kind: str = "directive_answered"


class SymbolsDropped(Facts):
    market: str
    symbols: list[str]
    kind: str = "symbols_dropped"
