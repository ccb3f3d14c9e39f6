"""Plays calls, each as if it were the only one. The engine itself takes those that the fast path cannot."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property, partial

import numpy as np

from engine.candles import batch
from engine.candles.series import CandleSeries
from engine.candles.touches import Touches
from engine.clock import from_millis, to_millis
from engine.errors import Refusal
from engine.exchanges import DEFAULT_EXCHANGE
from engine.prices import Market
from engine.trading.costs import Costs
from engine.trading.executors import PostedLevels, Side
from engine.trading.levels import fit_to_market
from engine.trading.terms import Terms
from sessions.verdict.lone_trades import CANCELLED, LoneTrades, Ticket, last_close, tradable_symbol
from sessions.verdict.outcomes import Outcome, outcome_of
from sessions.verdict.results import CallFill
from sessions.verdict.tracks import tracks_played

Group = tuple[str, Side]


class Player:
    def __init__(
        self,
        series: Mapping[str, CandleSeries],
        terms: Terms,
        costs: Costs,
        market: Market = "futures",
        exchange: str = DEFAULT_EXCHANGE,
    ) -> None:
        self.series, self.terms, self.costs, self._market = series, terms, costs, market
        self._exchange = exchange
        self._touches = cache(lambda symbol: Touches(series[symbol]))

    @cached_property
    def _engine(self) -> LoneTrades:
        return LoneTrades(self.series, self.terms, self.costs, self._market, self._exchange)

    def close(self) -> None:
        if "_engine" in vars(self):
            self._engine.close()

    def play(
        self, tickets: Sequence[Ticket], progress: Callable[[float], None] = lambda share: None
    ) -> list[Outcome | str]:
        """For each, the trade or why there was none."""
        found: dict[int, Outcome | str] = {}
        groups: dict[Group, dict[int, PostedLevels | None]] = defaultdict(dict)
        for place, ticket in enumerate(tickets):
            try:
                symbol = tradable_symbol(ticket, self.series)
                if self._needs_engine(ticket, symbol):
                    found[place] = self._by_engine(ticket)
                    progress(len(found) / len(tickets))
                else:
                    groups[symbol, ticket.side][place] = self.levels(ticket, symbol)
            except Refusal as refusal:
                found[place] = str(refusal)
        for group, levels in groups.items():
            outcomes = self._at_once(group, [tickets[place] for place in levels], list(levels.values()))
            found.update(zip(levels, outcomes, strict=True))
            progress(len(found) / len(tickets))
        return [found[place] for place in range(len(tickets))]

    def levels(self, ticket: Ticket, symbol: str) -> PostedLevels | None:
        """As the gate takes them, for a single entry. It raises the gate's Refusal."""
        if _first_end(ticket) <= to_millis(ticket.at):
            raise Refusal(CANCELLED)
        if not ticket.has_levels:
            return None
        if (price := last_close(self.series[symbol], ticket.at)) is None:
            raise Refusal("No candle has closed by then")
        posted = fit_to_market(ticket.side, ticket.entry, ticket.stop, ticket.targets, price, symbol)
        return replace(posted, then=price, breakout=ticket.breakout and posted.zone is not None)

    def played(self, group: Group, calls: batch.Table, rules: batch.Table) -> batch.Played:
        symbol, side = group
        return batch.play(self.series[symbol], self._touches(symbol), side, calls, rules, self.costs)

    def _needs_engine(self, ticket: Ticket, symbol: str) -> bool:
        terms, is_leveraged = self.terms, self.terms.leverage > 1 and self._market == "futures"
        return bool(
            terms.costs != "flat"
            or (terms.follow_updates and ticket.follow_ups)
            or (terms.entries == "ladder" and (ticket.entry or ticket.entries))
            or (not ticket.size and (terms.risk_per_trade or is_leveraged))
            or (ticket.has_levels and to_millis(ticket.at) < self.series[symbol].closes_at(0))
        )

    def _by_engine(self, ticket: Ticket) -> Outcome | str:
        found = self._engine.run(ticket)
        return (
            found if isinstance(found, str) else outcome_of(found.trade, found.track, self.costs.slippage_pct)
        )

    def _at_once(
        self, group: Group, tickets: Sequence[Ticket], levels: Sequence[PostedLevels | None]
    ) -> list[Outcome | str]:
        (symbol, side), way = group, 1 if group[1] == "long" else -1
        calls = np.array([*map(call_row, tickets, levels)], batch.CALL)
        played = self.played(
            group, calls, np.repeat(np.array([batch.rules_row(self.terms)], batch.RULES), len(calls))
        )
        sizes = [ticket.size or self.terms.position_cost for ticket in tickets]
        fee, slip = float(self.costs.fee_pct) / 100, float(self.costs.slippage_pct) / 100
        tracks = tracks_played(played, np.array(sizes, float), self.series[symbol], way, fee)
        exits, slipped = np.zeros(len(calls)), played.entry_price.copy()
        for rows, _, price, share in played.exits:
            exits[rows] += price * share
        for rows, _, price, share in played.exits_at_market:
            slipped[rows] += price * share
        costs = (fee * (played.entry_price + exits) + slip * slipped) / played.entry_price
        found: list[Outcome | str] = []
        fills_played = _Fills(played, fee)
        for row, (posted, size) in enumerate(zip(levels, sizes, strict=True)):
            ending = batch.ENDINGS[played.ending[row]]
            if row not in tracks:
                found.append(self._why_not(ending))
                continue
            entry, closed_at = _price(played.entry_price[row]), from_millis(int(played.ended_at[row]))
            again = Ticket(
                *(
                    symbol,
                    side,
                    from_millis(int(played.opened_at[row])),
                    closed_at if ending == "closed" else None,
                ),
                stop=posted.stop if posted else None,
                targets=tuple(one for one in (posted.targets if posted else ()) if way * (one - entry) > 0),
                size=size,
            )
            amounts = (_price(exits[row]), float(size), float(size) * float(costs[row]))
            fills = partial(fills_played.of, row, float(size))
            hit = bool(played.targets_hit[row])
            found.append(Outcome(again, ending, closed_at, entry, *amounts, hit, tracks[row], fills))
        return found

    def _why_not(self, ending: str) -> str:
        wait = (
            "the signal expired" if self.terms.entry_expiry_hours is None else "`entry_expiry_hours` ran out"
        )
        return {
            "stop_first": "The posted stop came before the entry",
            "target_first": "The posted target came before the entry",
            "expired": f"The price did not reach the posted zone before {wait}",
            "cancelled": CANCELLED,
            "no_more_candles": "The candles ended before the entry filled",
        }[ending]


@dataclass
class _Fills:
    played: batch.Played
    fee: float

    def of(self, row: int, size: float) -> list[CallFill]:
        played = self.played
        entry, is_stopped = float(played.entry_price[row]), batch.ENDINGS[played.ending[row]] == "stop_loss"
        roles = ("target", "stop" if is_stopped else "exit")
        parts = [(int(played.opened_at[row]), "entry", entry, 1.0)]
        parts += [(at, roles[at_market], price, share) for at, at_market, price, share in self._exits[row]]
        return [
            CallFill(
                *(from_millis(at), role, _price(price)),
                *(Decimal(f"{share * size / entry * one:.8g}") for one in (1, price * self.fee)),
            )
            for at, role, price, share in parts
        ]

    @cached_property
    def _exits(self) -> dict[int, list[tuple[int, int, float, float]]]:
        found = defaultdict(list)
        for at_market, some in enumerate((self.played.exits_at_targets, self.played.exits_at_market)):
            for exits in some:
                for row, at, price, share in zip(*(column.tolist() for column in exits), strict=True):
                    found[row].append((at, at_market, price, share))
        return found


def call_row(ticket: Ticket, posted: PostedLevels | None) -> tuple[object, ...]:
    return batch.call_row(
        ticket.side, posted, to_millis(ticket.at), _millis(ticket.close_at), _first_end(ticket)
    )


def _first_end(ticket: Ticket) -> int:
    return min(_millis(ticket.close_at), _millis(ticket.cancel_at))


def _millis(moment: datetime | None) -> int:
    return to_millis(moment) if moment else batch.NEVER


def _price(value: float) -> Decimal:
    return Decimal(f"{value:.14g}")
