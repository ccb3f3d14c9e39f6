"""What a status says of a trade's plan: its entries, stop and targets, and the posts behind them."""

from collections.abc import Iterator
from decimal import Decimal

from engine.clock import minute_text
from engine.money import short
from engine.trading.entries import all_entries, orders_of, waiting_entries
from engine.trading.executors import Executor, Source
from engine.trading.grid import grid_lines
from engine.trading.plan import targets_hit
from sessions.toolbox.replies import revision_text

_FOLLOW_UPS_SHOWN = 10
_STATES = {"obeyed": "obeyed", "waiting": "waits for the owner's Approve", "dropped": "not approved"}


def plan_lines(trade: Executor) -> Iterator[str]:
    if trade.waiting_for:
        until = f", until {minute_text(trade.expires_at)}" if trade.expires_at else ""
        yield f"Waits for {'the posted zone' if trade.waiting_for == 'zone' else 'approval'}{until}"
    if trade.grid_centre is not None:
        yield _grid(trade, trade.grid_centre)
    elif trade.type == "position":
        yield from _entries(trade)
        yield _levels(trade)
    if trade.source:
        picture = ", with numbers from its picture" if trade.source.unchecked else ""
        by_hand = ", opened by the owner" if trade.source.by_owner and trade.source.post_id else ""
        yield f"Source: {_cited(trade.source)}{picture}{by_hand}"
    for one in trade.revisions[-_FOLLOW_UPS_SHOWN:]:
        if one.source and one.source.by_owner:
            yield f"Changed by the owner: {revision_text(one)}"
        else:
            yield f"Follow-up from {_cited(one.source)}, {_STATES[one.state]}: {revision_text(one)}"


def _entries(trade: Executor) -> Iterator[str]:
    if not (trade.posted and trade.posted.zone):
        return
    waiting, parts = {entry.index for entry in waiting_entries(trade)}, []
    for entry in all_entries(trade):
        has_filled = any(order.fills for order in orders_of(trade, entry))
        if entry.index in waiting:
            state = "partly filled" if has_filled else "waiting"
        else:
            state = "filled" if has_filled else "withdrawn"
        parts.append(f"{short(entry.price)} ({state})")
    zone = " to ".join(map(short, dict.fromkeys(trade.posted.zone)))
    yield f"Posted zone {zone}. Entries: {', '.join(parts)}"


def _levels(trade: Executor) -> str:
    if trade.status != "open":
        posted, terms = trade.posted, trade.terms
        stop = short(posted.stop) if posted and posted.stop else f"{short(terms.stop_loss_pct)}% away"
        ahead = ", ".join(map(short, posted.targets if posted else ()))
        return f"Once it fills: stop {stop}, target {ahead or f'{short(terms.take_profit_pct)}% away'}"
    hit = targets_hit(trade)
    targets = (short(one) + (" (reached)" if index < hit else "") for index, one in enumerate(trade.targets))
    sold = f". {trade.sold / trade.quantity:.0%} has been closed" if trade.sold else ""
    levels = f"Entry {_price(trade.entry_price)}, stop {_price(trade.stop_loss)}"
    return f"{levels}, target {', '.join(targets)}{sold}"


def _grid(trade: Executor, centre: Decimal) -> str:
    lines, stop = grid_lines(trade.terms, centre), _price(trade.stop_loss)
    fills = f"{len(trade.entry_fills)} buys and {len(trade.exit_fills)} sells so far"
    budget = f"{short(trade.cost)} {trade.quote}"
    return f"Range {short(lines[0])} to {short(lines[-1])}, stop {stop}, budget {budget}, {fills}"


def _cited(source: Source | None) -> str:
    if source and source.by_owner and source.post_id is None:
        return "the owner, by hand"
    if source and source.post_id is not None:
        return f"post {source.channel}/{source.post_id}"
    return "a directive" if source and source.directive_id else "the owner"


def _price(price: Decimal | None) -> str:
    return "none" if price is None else short(price)
