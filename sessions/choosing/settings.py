"""The settings that `tune` tries, and each one's result on each call."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np

from engine.candles import batch
from engine.candles.series import CandleSeries
from engine.candles.touches import Floats, Ints
from engine.errors import Refusal
from engine.trading.costs import Costs
from engine.trading.terms import Terms
from sessions.verdict.lone_trades import Ticket, tradable_symbol
from sessions.verdict.player import Group, Player, call_row

Setting = dict[str, Any]
# A setting is scored with one entry and no follow-ups, so an agent that takes it must trade that way too.
_PLAIN: Setting = {"entries": "first", "follow_updates": False, "trailing_stop_pct": None}
_FIXED: dict[str, Sequence[Any]] = {
    "stop_loss_pct": (1, 2, 3, 5, 8),
    "take_profit_pct": (1, 2, 3, 5, 10, 15),
    "max_hold_hours": (4, 24, 72, 168),
    "breakeven_after_pct": (None, 2),
}
_POSTED: dict[str, Sequence[Any]] = {
    "target_shares": ([1], [80, 15, 5], [50, 30, 20], [10, 30, 60]),
    "stop_after_target": ("off", "entry", "previous_target"),
    "entry_expiry_hours": (1, 4, 24),
    "max_hold_hours": (24, 168),
    "max_posted_stop_pct": (3, 15),
    "breakeven_after_pct": (None,),
}
LONGEST = {key: Decimal(max(_POSTED[key])) for key in ("max_hold_hours", "entry_expiry_hours")}
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, slots=True)
class Scores:
    percent: Floats  # of the size, by setting and call; NaN where it made no trade
    known_at: Ints  # for each call, when its last trade had ended, in ms


def settings_to_try(*, posted: bool) -> list[Setting]:
    grids = {"fixed": _FIXED} | ({"posted": _POSTED} if posted else {})
    return [
        {"levels": levels, **dict(zip(grid, values, strict=True)), **_PLAIN}
        for levels, grid in grids.items()
        for values in product(*grid.values())
    ]


def score(
    tickets: Mapping[str, Sequence[Ticket]],
    settings: Sequence[Terms],
    series: Mapping[str, CandleSeries],
    costs: Costs,
    progress: Callable[[float], None] = lambda share: None,
) -> Scores:
    """`tickets` has the same calls for each value of `levels`."""
    count = len(tickets["fixed"])
    scores, done = Scores(np.full((len(settings), count), np.nan), np.zeros(count, np.int64)), 0
    rules = np.array([*map(batch.rules_row, settings)], batch.RULES)
    with closing(Player(series, Terms(), costs)) as player:
        for levels, some in tickets.items():
            own = np.flatnonzero([one.levels == levels for one in settings])
            for group, places, calls in _tables(some, player):
                step = max(1, _ROWS_AT_ONCE // len(calls))
                for part in (own[start : start + step] for start in range(0, len(own), step)):
                    played = player.played(
                        group, np.tile(calls, len(part)), np.repeat(rules[part], len(calls))
                    )
                    percent = np.where(batch.has_traded(played.ending), 100 * played.pnl, np.nan)
                    scores.percent[np.ix_(part, places)] = percent.reshape(len(part), -1)
                    ended = played.ended_at.reshape(len(part), -1).max(axis=0)
                    scores.known_at[places] = np.maximum(scores.known_at[places], ended)
                    done += len(played.pnl)
                    progress(done / scores.percent.size)
    return scores


def _tables(tickets: Sequence[Ticket], player: Player) -> Iterator[tuple[Group, Ints, batch.Table]]:
    rows: dict[Group, dict[int, object]] = defaultdict(dict)
    for place, ticket in enumerate(tickets):
        with suppress(Refusal):  # no setting trades what the gate refuses
            symbol = tradable_symbol(ticket, player.series)
            rows[symbol, ticket.side][place] = call_row(ticket, player.levels(ticket, symbol))
    for group, found in rows.items():
        yield group, np.array(list(found)), np.array(list(found.values()), batch.CALL)
