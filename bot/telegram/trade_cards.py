"""A trade in words. Every figure is the engine's."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from bot.service.chat.buttons import Button
from bot.service.commands import awaits_approval, proposal_number
from bot.service.desk import Service
from bot.service.ignored import Ignored
from bot.service.profit import result_at_stop
from bot.service.protected_posts import without_posts
from bot.service.values import (
    QUOTE,
    Executor,
    Level,
    downtime_warning,
    exit_words,
    grid_lines,
    progress_of,
    rests_on_exchange,
    result_pct,
    revision_text,
    split,
    waits_for_breakout,
)
from bot.telegram.quoting import quoted
from bot.telegram.screens import Screen, excerpt, lines, paragraphs
from bot.telegram.taps import agent_button, proposal_button, trade_button
from engine.clock import duration_text, minute_text
from engine.money import short, signed
from feeds.posts import Channel, Post
from feeds.reader import Call
from sessions.views.story_text import against_owner, by_owner

_SIDE_MARKS = {"long": "📈", "short": "📉", "grid": "↔️"}
# A no-break space keeps a mark with its price where a phone wraps the line.
_ENTRY_MARKS = {"filled": "✅\xa0", "partly filled": "◐\xa0", "waiting": "⏳\xa0", "withdrawn": "✖️\xa0"}
_TARGET_MARKS = {"filled": "✅\xa0"}
_FOLLOW_UPS_SHOWN = 4
_OWN_CHANGES_SHOWN = 3
_NEAR_ENTRY = Decimal("0.005")
_IGNORED = {
    "levels": "The post's own prices are not used. To use them, set levels to posted.",
    "entries": "Only the post's first entry is used. For all of them, set entries to ladder.",
    "max_posted_stop_pct": "The post's stop is wider than max_posted_stop_pct, so this one is nearer.",
    "follow_updates": "A follow-up on this call was not obeyed. To obey them, turn follow_updates on.",
}


def title(trade: Executor) -> str:
    return f"{trade.mode.upper()} · {trade.label} {trade.symbol}{trade.elsewhere}"


def call_label(call: Call) -> str:
    return f"{call.side} {excerpt(split(call.symbol)[0], 16)}"


def pnl_text(amount: Decimal, quote: str = QUOTE) -> str:
    """The default is the currency of the desk's totals."""
    return f"{signed(amount)} {quote}"


def coins(trade: Executor, quantity: Decimal) -> str:
    return f"{short(quantity)} {trade.symbol.removesuffix(trade.quote)}"


def result(trade: Executor, price: Decimal | None = None) -> str:
    pnl = trade.pnl(price)
    share = f" ({signed(result_pct(trade, pnl))}%)" if trade.quantity and trade.type == "position" else ""
    return f"{pnl_text(pnl, trade.quote)}{share}"


def ending(trade: Executor) -> str:
    reason, stop, entry = trade.close_reason or "", trade.stop_loss, trade.entry_price
    has_moved = trade.type == "position" and stop != trade.initial_stop
    if reason == "stop_loss" and has_moved and stop and entry and trade.beyond(stop, entry):
        if trade.terms.trailing_stop_pct:
            return "trailing stop"
        return (
            "stop in profit" if abs(stop / entry - 1) > _NEAR_ENTRY and trade.pnl() > 0 else "breakeven stop"
        )
    return {"closed": "at market", "external": "outside the desk"}.get(reason, reason.replace("_", " "))


def channel_name(channel: Channel) -> str:
    return channel.label if channel.username else excerpt(channel.title, 40)


def source_post(desk: Service, trade: Executor) -> Post | None:
    version_id = trade.source and trade.source.version_id
    return desk.post(version_id) if version_id else None


def source_text(desk: Service, trade: Executor) -> str | None:
    if trade.source and trade.source.directive_id:
        directive = desk.directive(trade.source.directive_id)
        return f"Your directive: “{excerpt(directive.text, 280)}”"
    by_hand = trade.source is not None and trade.source.by_owner
    if (post := source_post(desk, trade)) is None:
        return "✋ Opened by you" if by_hand else None
    delay = duration_text(trade.created_at - post.posted_at)
    doubt = "⚠️ The post's text does not name this coin."
    if trade.source and trade.source.unchecked:
        doubt = "⚠️ Its numbers were read from a picture, and could not be checked."
    return lines(
        f"{'✋ Opened by you from ' * by_hand}{channel_name(post.channel)}, {delay} after the post",
        quoted(post, 120),
        doubt if trade.source and trade.source.flagged else None,
    )


def position_text(desk: Service, trade: Executor) -> str:
    """Size and levels with what has filled, and the money at stake."""
    if trade.type == "grid":
        return _grid_text(trade)
    now, entry = progress_of(trade), trade.entry_price
    size = f"{trade.size:,.2f}" if not entry else f"{now.spent:,.2f}"
    size += f" of {trade.size:,.2f}" if entry and (now.waiting or now.underfilled) else ""
    leverage = f" at {trade.leverage}x" if trade.market == "futures" else ""
    was = f" (was {short(now.stop_was)})" if now.stop_was else ""
    share = f" ({trade.held / trade.quantity:.0%} left)" if trade.sold else ""
    is_averaged = sum(one.state.endswith("filled") for one in now.entries) > 1
    return lines(
        f"Size: {size} {trade.quote}{leverage}",
        _levels_text("Entry", "Entries", now.entries, _ENTRY_MARKS),
        f"{'Average' if is_averaged else 'Filled at' if now.entries else 'Entry'}: {short(entry)}"
        if entry and trade.active
        else None,
        f"If it fills now, at about {short(now.first_fill)}:" if now.first_fill else None,
        _levels_text("Target", "Targets", now.targets, _TARGET_MARKS),
        f"Stop: {short(now.stop)}{was}" if now.stop else None,
        f"Holds: {coins(trade, trade.held)}{share}" if trade.active and entry else None,
        _money_text(desk, trade, now.banked),
        _managed_exit(trade) if trade.active else None,
    )


def _levels_text(one: str, several: str, levels: Sequence[Level], marks: Mapping[str, str]) -> str | None:
    prices = " · ".join(marks.get(level.state, "") + short(level.price) for level in levels)
    return f"{one if len(levels) == 1 else several}: {prices}" if levels else None


def _money_text(desk: Service, trade: Executor, banked: Decimal | None) -> str | None:
    if (loss := desk.loss_at_stop(trade)) is None:
        name = "Risk, had it all filled" if progress_of(trade).underfilled else "Risked"
        return f"{name}: {trade.risk:.2f} {trade.quote}" if trade.risk and trade.opened_at else None
    in_all = None if banked is None else result_at_stop(trade, desk.settings.costs)
    if in_all is not None and banked is not None:
        loss = round(banked, 2) - round(in_all, 2)  # with the fees really paid, so that the lines add up
    return lines(
        f"{'Loss' if loss > 0 else 'Locked in'} at stop: {pnl_text(-loss, trade.quote)}",
        None if banked is None else f"Banked: {pnl_text(banked, trade.quote)}",
        None if in_all is None else f"In all, if stopped: {pnl_text(in_all, trade.quote)}",
    )


def _follow_ups_text(trade: Executor) -> str | None:
    answered = [one for one in trade.revisions if one is not trade.proposal and not by_owner(one)]
    shown = [
        (f"✅ {revision_text(one)}" if one.state == "obeyed" else f"✖️ {revision_text(one)}: not followed")
        + (" (from a picture)" if one.source and one.source.unchecked else "")
        for one in answered[-_FOLLOW_UPS_SHOWN:]
    ]
    earlier = f", after {len(answered) - len(shown)} more" if len(answered) > len(shown) else ""
    return lines(f"Follow-ups{earlier}:", *shown) if shown else None


def _own_changes_text(trade: Executor) -> str | None:
    own = [revision_text(one) for one in trade.revisions if by_owner(one)]
    earlier = ["…"] if len(own) > _OWN_CHANGES_SHOWN else []
    return f"✋ You: {' · '.join(earlier + own[-_OWN_CHANGES_SHOWN:])}" if own else None


def proposal_text(desk: Service, trade: Executor) -> str | None:
    if (proposal := trade.proposal) is None:
        return None
    before, after, source = desk.loss_at_stop(trade), desk.loss_at_stop(trade, approved=True), proposal.source
    return lines(
        f"❓ The channel asks: {revision_text(proposal)}",
        against_owner(trade, proposal, "you"),
        "The loss at the stop cannot be worked out at this price."
        if before is None or after is None
        else f"At the stop: {signed(-before)} → {pnl_text(-after, trade.quote)}",
        "⚠️ Read from a picture, and not checked." if source and source.unchecked else None,
        "Nothing changes unless you approve.",
        desk.post(source.version_id).link if source and source.version_id else None,
    )


def _downtime_text(trade: Executor) -> str | None:
    if rests_on_exchange(trade):
        return f"⚠️ {downtime_warning(trade)}"
    if trade.mode != "paper" and waits_for_breakout(trade):
        return "The desk sends a breakout's entry when its price comes, so not while it is down."
    return None


def _managed_exit(trade: Executor) -> str | None:
    gain, distance = trade.terms.breakeven_after_pct, trade.terms.trailing_stop_pct
    trails = distance and f"trails {short(distance)}% behind"
    if gain:
        return f"At +{short(gain)}% the stop moves to the entry{f', then {trails}' if trails else ''}."
    return f"The stop {trails} the best price." if trails else None


def _grid_text(grid: Executor) -> str:
    prices = grid_lines(grid.terms, grid.grid_centre) if grid.grid_centre else None
    return lines(
        f"Budget: {short(grid.size)} {grid.quote}, in {grid.terms.grid_levels} levels",
        f"Range: {short(prices[0])} to {short(prices[-1])}" if prices else None,
        f"Stop: {short(grid.stop_loss)}" if grid.stop_loss else None,
        f"{_grid_fills(grid)} · holds {coins(grid, grid.held)}" if grid.quantity else None,
    )


def _grid_fills(grid: Executor) -> str:
    return f"Buys: {len(grid.entry_fills)}, sells: {len(grid.exit_fills)}"


def standing(desk: Service, trade: Executor) -> str:
    """Where the trade stands now, in a line."""
    if trade.status == "closed":
        return f"{result(trade)}, {ending(trade)}"
    if trade.status == "open":
        price = desk.price(trade)
        stale = " (stale price)" if desk.price_is_stale(trade) else ""
        value = f"{result(trade, price)} at {short(price)}{stale}" if price else "no price yet"
        now = progress_of(trade)
        more = (
            now.banked is not None and f"{signed(now.banked)} banked",
            now.waiting and f"adds at {', '.join(map(short, now.waiting))}",
            trade.proposal and "a follow-up waits for you",
            trade.closing and "closing",
        )
        return ", ".join([value, *(str(part) for part in more if part)])
    if trade.waiting_for and trade.active:
        until = f" until {minute_text(trade.expires_at)}" if trade.expires_at else ""
        cue = "its breakout" if waits_for_breakout(trade) else "its entry price"
        asks = ", and a follow-up waits for you" if trade.proposal else ""
        return f"waits for {'your approval' if trade.waiting_for == 'approval' else cue}{until}{asks}"
    detail = excerpt(trade.detail or "", 300)
    return (
        detail if detail.lower().startswith(trade.status) else ": ".join(filter(None, (trade.status, detail)))
    )


def can_be_managed(trade: Executor) -> bool:
    return trade.type == "position" and trade.active and not trade.closing


def trade_buttons(trade: Executor) -> list[list[Button]]:
    row = [trade_button("Why", "why", trade.id), trade_button("Chart", "chart", trade.id)]
    if awaits_approval(trade):
        return [[trade_button("Approve", "approve", trade.id), trade_button("Skip", "skip", trade.id)], row]
    if can_be_managed(trade):
        row.append(trade_button("Manage", "manage", trade.id))
    if trade.active:
        row.append(
            trade_button("Close" if trade.quantity or trade.opened_at else "Cancel", "close", trade.id)
        )
    if trade.status == "failed":  # its reason names the setting, where one would help
        row.append(agent_button("Settings", "settings", trade.agent))
    return [*proposal_buttons(trade), row]


def proposal_buttons(trade: Executor) -> list[list[Button]]:
    number = proposal_number(trade)
    return [[proposal_button(do, trade.id, number) for do in ("approve", "decline")]] if number else []


def signature(trade: Executor) -> str:
    return f"{trade.agent} · {trade.id}"


def close_note(desk: Service, trade: Executor) -> str | None:
    """Why the owner or the agent ended it."""
    if not trade.close_note:
        return None
    note = without_posts(trade.close_note, desk.protected_posts_of_trade(trade))
    return f"Note: {excerpt(note, 300)}"


def exit_text(desk: Service, trade: Executor) -> str | None:
    if not (trade.entry_price and trade.exit_price and trade.opened_at and trade.closed_at):
        return None
    prices = f"Entry {short(trade.entry_price)} → {exit_words(trade)}"
    return lines(
        _grid_fills(trade) if trade.type == "grid" else prices,
        f"Held {duration_text(trade.closed_at - trade.opened_at)}, fees {trade.fees:.2f} {trade.quote}",
        f"Funding: {pnl_text(trade.funding, trade.quote)}" if trade.funding else None,
        trade.detail and excerpt(trade.detail, 600),
        close_note(desk, trade),
    )


def headline(desk: Service, trade: Executor) -> str:
    """What stays true until the trade next moves, so no price of the moment."""
    if trade.status == "closed":
        mark = "✅" if trade.pnl() > 0 else "🔻"
        return lines(f"{mark} {title(trade)} closed: {ending(trade)}", f"{result(trade)} after fees")
    if not trade.active:
        mark = "❌" if trade.status == "failed" else "✖️"
        why = trade.detail and excerpt(trade.detail, 600)
        return lines(f"{mark} {title(trade)}: entry {trade.status}", why, close_note(desk, trade))
    if trade.status == "open":
        return f"{_SIDE_MARKS[trade.label]} {title(trade)} {'closing' if trade.closing else 'opened'}"
    if not trade.waiting_for or trade.closing:
        return f"⏳ {title(trade)}: entry {'on its way' if trade.status == 'queued' else 'being withdrawn'}"
    checked = "Price and risk are checked again when you tap." if awaits_approval(trade) else None
    return lines(f"⏳ {title(trade)}", f"It {standing(desk, trade)}.", checked)


def trade_card(desk: Service, trade: Executor, *, priced: bool = True) -> Screen:
    """A card that stays in the chat is not `priced`, since it is only edited when the trade moves."""
    is_open = trade.status == "open"
    until = trade.expires_at if is_open and progress_of(trade).waiting else None
    text = paragraphs(
        lines(headline(desk, trade), standing(desk, trade) if priced and is_open else None),
        lines(
            position_text(desk, trade),
            f"Entries wait until {until:%d %b %H:%M} UTC" if until else None,
            f"Time limit: {trade.deadline:%d %b %H:%M} UTC" if is_open and trade.deadline else None,
            exit_text(desk, trade),
        ),
        lines(_follow_ups_text(trade), _own_changes_text(trade)),
        proposal_text(desk, trade),
        _downtime_text(trade),
        lines(*(f"💡 {_IGNORED[key]}" for key in desk.store(Ignored).keys_on(trade))),
        source_text(desk, trade),
        f"{signature(trade)} · {trade.closed_at or trade.opened_at or trade.created_at:%d %b %H:%M} UTC",
    )
    return Screen(text, trade_buttons(trade))
