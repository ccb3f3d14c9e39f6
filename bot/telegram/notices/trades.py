"""Notices about one trade."""

from dataclasses import replace
from decimal import Decimal
from itertools import accumulate

from bot.service.chat.buttons import ButtonRows
from bot.service.chat.notices import NoticeCursor
from bot.service.desk import Service
from bot.service.values import Event, Executor, kinds
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.quoting import quoted
from bot.telegram.screens import lines, paragraphs
from bot.telegram.taps import trade_button
from bot.telegram.trade_cards import (
    close_note,
    coins,
    ending,
    exit_text,
    position_text,
    result,
    signature,
    source_text,
    standing,
    title,
    trade_buttons,
)
from engine.clock import minute_text
from engine.money import ZERO, short

writers = Writers()
_MARKS = {"long": "📈", "short": "📉", "grid": "↔️"}


def _trade(desk: Service, event: Event) -> Executor:
    return desk.trade(event.facts(kinds.TradeNews).trade_id)


def _notice(kind: str, trade: Executor, *parts: str | None, buttons: ButtonRows | None = None) -> Notice:
    text = paragraphs(*parts, signature(trade))
    return Notice(kind, text, trade_buttons(trade) if buttons is None else buttons)


@writers.of("trade_opened")
def opened(desk: Service, event: Event) -> Notice:
    trade, then = _trade(desk, event), event.facts(kinds.TradeNews).trade or {}
    # The trade may have moved on before this is written, and the card tells of the fill.
    as_filled = replace(
        trade,
        status="open",
        orders=tuple(order for order in trade.orders if order.side == trade.entry_side),
        stop_loss=then["stop_loss"] and Decimal(then["stop_loss"]),
        targets=tuple(map(Decimal, then["targets"])),
        funding=ZERO,
    )
    heading = f"{_MARKS[trade.label]} {title(trade)} opened"
    return _notice("fills", trade, heading, position_text(desk, as_filled), source_text(desk, trade))


@writers.of("trade_reduced")
def reduced(desk: Service, event: Event) -> Notice:
    trade, held = _trade(desk, event), event.facts(kinds.TradeNews).held
    # A part that was taken off later must not be told as this one.
    sold = accumulate(fill.quantity + fill.base_fee for fill in trade.exit_fills)
    bought = trade.quantity - sum(fill.base_fee for fill in trade.entry_fills)
    fills = zip(trade.exit_fills, sold, strict=True)
    last = next((fill for fill, total in fills if bought - total <= held), None)
    facts = lines(
        f"Took off {coins(trade, last.quantity)} at {short(last.price)}" if last else None,
        f"Still held: {short(held)} of {coins(trade, trade.quantity)}",
    )
    return _notice("exits", trade, f"✂️ {title(trade)} partly closed", facts)


@writers.of("stop_moved")
def stop_moved(desk: Service, event: Event) -> Notice | None:
    """Told once, when the stop reaches the entry: a trailing stop moves with every new high."""
    trade, stop = _trade(desk, event), event.facts(kinds.TradeNews).stop_loss
    first_time, told = desk.store(NoticeCursor).first_time, f"told_stop_at_entry:{trade.id}"
    if not (trade.entry_price and trade.beyond(stop, trade.entry_price) and first_time(told)):
        return None
    facts = lines(
        f"Stop: {short(stop)} (entry {short(trade.entry_price)})",
        "It goes on trailing, with no further notice." if trade.terms.trailing_stop_pct else None,
    )
    return _notice("updates", trade, f"🔒 {title(trade)}: the stop now covers the entry", facts)


@writers.of("grid_traded")
def grid_traded(desk: Service, event: Event) -> Notice:
    trade, data = _trade(desk, event), event.facts(kinds.TradeNews)
    verb = "Bought" if data.side == "buy" else "Sold"
    fill = f"{verb} {coins(trade, data.quantity)} at {short(data.price)}"
    return _notice("updates", trade, lines(title(trade), fill))


@writers.of("trade_closed")
def closed(desk: Service, event: Event) -> Notice:
    trade = _trade(desk, event)
    heading = f"{'✅' if trade.pnl() > 0 else '🔻'} {title(trade)} closed: {ending(trade)}"
    return _notice("exits", trade, lines(heading, f"{result(trade)} after fees"), exit_text(desk, trade))


@writers.of("trade_failed", "trade_cancelled")
def abandoned(desk: Service, event: Event) -> Notice:
    trade = _trade(desk, event)
    kind, mark = ("failures", "❌") if trade.status == "failed" else ("updates", "✖️")
    why = lines(trade.detail, close_note(desk, trade))
    return _notice(kind, trade, f"{mark} {title(trade)}: entry {trade.status}", why)


@writers.of("trade_queued")
def waiting(desk: Service, event: Event) -> Notice | None:
    trade = _trade(desk, event)
    if trade.status != "waiting" or trade.waiting_for != event.facts(kinds.TradeNews).waiting_for:
        return None
    facts = lines(
        position_text(desk, trade),
        "Price and risk are checked again when you tap." if trade.waiting_for == "approval" else None,
    )
    kind = "approvals" if trade.waiting_for == "approval" else "updates"
    heading = lines(f"⏳ {title(trade)}", f"It {standing(desk, trade)}.")
    return _notice(kind, trade, heading, facts, source_text(desk, trade))


@writers.of("source_changed")
def source_changed(desk: Service, event: Event) -> Notice:
    trade, data = _trade(desk, event), event.facts(kinds.SourceChanged)
    before, after = desk.post(data.before), desk.post(data.after)
    what = "deleted" if after.change == "deleted" else "changed"
    if what == "deleted":
        story = quoted(before)
    elif after.channel.protected:
        story = after.link
    else:
        story = lines(f"Was: {quoted(before).removesuffix(before.link).strip()}", f"Now: {quoted(after)}")
    return _notice(
        "changes",
        trade,
        lines(f"✏️ {title(trade)}: its post was {what}", standing(desk, trade)),
        f"⚠️ The side flipped: the post now says {data.flipped_to}." if data.flipped_to else None,
        "A picture was removed or replaced." if data.image_gone else None,
        story,
        buttons=[[trade_button("Close", "close", trade.id), trade_button("Keep", "keep", trade.id)]],
    )


@writers.of("downtime_unsettled")
def unsettled(desk: Service, event: Event) -> Notice:
    trade, gap = _trade(desk, event), event.facts(kinds.Gap)
    story = (
        f"The candles since {minute_text(gap.since)} could not be fetched, so a stop or target in that "
        "time may have been missed. Current prices guard it again."
    )
    return _notice("failures", trade, f"⚠️ {title(trade)}: downtime not settled", story, gap.reason)
