"""A trade in words. Every figure is the engine's."""

from decimal import Decimal

from bot.service.chat.buttons import Button
from bot.service.commands import awaits_approval
from bot.service.desk import Service
from bot.service.profit import result_at_stop
from bot.service.protected_posts import without_posts
from bot.service.values import QUOTE, Executor, bracket, grid_lines
from bot.telegram.quoting import quoted
from bot.telegram.screens import Screen, excerpt, lines, paragraphs
from bot.telegram.taps import trade_button
from engine.clock import duration_text, minute_text
from engine.money import short, signed
from feeds.posts import Channel, Post


def title(trade: Executor) -> str:
    return f"{trade.mode.upper()} · {trade.label} {trade.symbol}"


def pnl_text(amount: Decimal, quote: str = QUOTE) -> str:
    """The default is the currency of the desk's totals."""
    return f"{signed(amount)} {quote}"


def coins(trade: Executor, quantity: Decimal) -> str:
    return f"{short(quantity)} {trade.symbol.removesuffix(trade.quote)}"


def result(trade: Executor, price: Decimal | None = None) -> str:
    pnl, size = trade.pnl(price), trade.quantity * (trade.entry_price or 0)
    share = f" ({signed(pnl / size * 100)}%)" if size and trade.type == "position" else ""
    return f"{pnl_text(pnl, trade.quote)}{share}"


def ending(trade: Executor) -> str:
    reason, stop, entry = trade.close_reason or "", trade.stop_loss, trade.entry_price
    if reason == "stop_loss" and trade.type == "position" and stop and entry and trade.beyond(stop, entry):
        return "trailing stop" if trade.terms.trailing_stop_pct else "breakeven stop"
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
    if (post := source_post(desk, trade)) is None:
        return None
    delay = duration_text((trade.opened_at or trade.created_at) - post.posted_at)
    return lines(
        f"{channel_name(post.channel)}, {delay} after the post",
        quoted(post),
        "⚠️ The post's text does not name this coin." if trade.source and trade.source.flagged else None,
    )


def position_text(desk: Service, trade: Executor) -> str:
    """Size, entry and bracket."""
    if trade.type == "grid":
        return _grid_text(trade)
    if trade.entry_price is None:
        return _plan_text(trade)
    at_stop = result_at_stop(trade, desk.settings.costs)
    stop = f"Stop: {short(trade.stop_loss)}" if trade.stop_loss else None
    if at_stop is not None:
        stop = f"{stop} ({'loss' if at_stop < 0 else 'gain'} at stop {pnl_text(at_stop, trade.quote)})"
    return lines(
        f"Size: {trade.quantity * trade.entry_price:,.2f} {trade.quote} ({coins(trade, trade.quantity)})",
        f"Entry: {short(trade.entry_price)}",
        stop,
        f"Target: {', '.join(map(short, trade.targets))}" if trade.targets else None,
        _managed_exit(trade),
    )


def _plan_text(entry: Executor) -> str:
    """What an entry that waits would risk, so that it can be approved with open eyes."""
    size, zone = f"Size: {short(entry.size)} {entry.quote}", entry.posted and entry.posted.zone
    # It can fill anywhere in its zone, and loses most from the edge that is furthest from the stop.
    price = (max(zone) if entry.side == "long" else min(zone)) if zone else entry.offered_price
    if not (entry.active and price):
        return size
    stop, targets = bracket(entry, price)
    loss = abs(1 - stop / price) * entry.size
    return lines(
        size,
        f"Zone: {short(zone[0])} to {short(zone[1])}" if zone else None,
        f"If it fills at {short(price)}:",
        f"Stop: {short(stop)} (loss at stop {pnl_text(-loss, entry.quote)}, plus fees)",
        f"Target: {', '.join(map(short, targets))}",
        _managed_exit(entry),
    )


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
        return f"{value}, closing" if trade.closing else value
    if trade.waiting_for and trade.active:
        until = f" until {minute_text(trade.expires_at)}" if trade.expires_at else ""
        return f"waits for {'your approval' if trade.waiting_for == 'approval' else 'its entry zone'}{until}"
    detail = excerpt(trade.detail or "", 300)
    return (
        detail if detail.lower().startswith(trade.status) else ": ".join(filter(None, (trade.status, detail)))
    )


def trade_buttons(trade: Executor) -> list[list[Button]]:
    row = [trade_button("Why", "why", trade.id), trade_button("Chart", "chart", trade.id)]
    if awaits_approval(trade):
        return [[trade_button("Approve", "approve", trade.id), trade_button("Skip", "skip", trade.id)], row]
    return [[*row, trade_button("Close", "close", trade.id)] if trade.active else row]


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
    prices = f"Entry {short(trade.entry_price)} → exit {short(trade.exit_price)}"
    return lines(
        _grid_fills(trade) if trade.type == "grid" else prices,
        f"Held {duration_text(trade.closed_at - trade.opened_at)}, fees {trade.fees:.2f} {trade.quote}",
        f"Funding: {pnl_text(trade.funding, trade.quote)}" if trade.funding else None,
        trade.detail,
        close_note(desk, trade),
    )


def trade_card(desk: Service, trade: Executor) -> Screen:
    deadline = f"Time limit: {minute_text(trade.deadline)}" if trade.active and trade.deadline else None
    text = paragraphs(
        lines(title(trade), standing(desk, trade)),
        exit_text(desk, trade) or lines(position_text(desk, trade), deadline),
        source_text(desk, trade),
        signature(trade),
    )
    return Screen(text, trade_buttons(trade))
