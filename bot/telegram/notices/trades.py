"""Notices about one trade. Its card shows every move, and only what should make a sound has a text."""

from dataclasses import replace
from decimal import Decimal

from bot.service.chat.buttons import ButtonRows
from bot.service.commands import awaits_approval, proposal_number
from bot.service.desk import Service
from bot.service.ignored import Ignored
from bot.service.values import Event, Executor, kinds
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.quoting import quoted
from bot.telegram.screens import lines, paragraphs
from bot.telegram.taps import trade_button
from bot.telegram.trade_cards import (
    exit_text,
    headline,
    proposal_buttons,
    proposal_text,
    signature,
    standing,
    title,
    trade_buttons,
)
from engine.clock import minute_text
from engine.money import short

writers = Writers()


def _trade(desk: Service, event: Event) -> Executor:
    return desk.trade(event.data["trade_id"])


def _notice(kind: str, trade: Executor, *parts: str | None, buttons: ButtonRows | None = None) -> Notice:
    text = paragraphs(*parts, signature(trade))
    return Notice(kind, text, trade_buttons(trade) if buttons is None else buttons)


def _on_card(kind: str, trade: Executor, *parts: str | None, buttons: ButtonRows | None = None) -> Notice:
    return replace(_notice(kind, trade, *parts, buttons=buttons), card=trade.id)


@writers.of("trade_approved", "trade_added", "entry_withdrawn", "close_queued", "exit_due", "grid_traded")
@writers.of("trade_reduced", "stop_moved", "targets_fitted", "revision_declined", "stops_attached")
def moved(desk: Service, event: Event) -> Notice:
    trade = _trade(desk, event)
    return Notice("fills" if trade.opened_at else "updates", "", card=trade.id)


@writers.of("trade_queued")
def waiting(desk: Service, event: Event) -> Notice | None:
    trade = _trade(desk, event)
    agent = desk.loaded_agents.get(trade.agent)
    desk.store(Ignored).note_levels(trade, agent.definition.config.aliases if agent else {})
    if awaits_approval(trade):
        return _on_card("approvals", trade, headline(desk, trade))
    # An entry at market gets its card with its fill.
    return moved(desk, event) if event.facts(kinds.TradeNews).waiting_for else None


@writers.of("trade_opened")
def opened(desk: Service, event: Event) -> Notice:
    trade, then = _trade(desk, event), event.facts(kinds.TradeNews).trade or {}
    # The trade may have moved on before this is written.
    levels = (("Entry", then["entry_price"]), ("stop", then["stop_loss"]))
    facts = ", ".join(f"{name} {short(Decimal(price))}" for name, price in levels if price)
    return _on_card("fills", trade, lines(f"🔔 {title(trade)} has filled", facts))


@writers.of("trade_revised")
def revised(desk: Service, event: Event) -> Notice | None:
    trade = _trade(desk, event)
    if proposal_number(trade) != len(event.data["revisions"]):
        return moved(desk, event)
    heading = f"⏳ {title(trade)}: a follow-up waits for you"
    return _on_card("approvals", trade, heading, proposal_text(desk, trade), buttons=proposal_buttons(trade))


@writers.of("trade_closed")
def closed(desk: Service, event: Event) -> Notice:
    trade = _trade(desk, event)
    return _on_card("exits", trade, headline(desk, trade), exit_text(desk, trade))


@writers.of("trade_failed", "trade_cancelled")
def abandoned(desk: Service, event: Event) -> Notice | None:
    trade = _trade(desk, event)
    return (
        _on_card("failures", trade, headline(desk, trade)) if trade.status == "failed" else moved(desk, event)
    )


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
