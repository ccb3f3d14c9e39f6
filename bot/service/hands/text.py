"""What the owner reads before a trade is opened or changed, in every front end."""

from collections.abc import Iterable
from decimal import Decimal

from engine.clock import minute_text
from engine.money import short
from engine.risk.hands import Change
from engine.trading.costs import Costs
from engine.trading.entries import all_entries, is_breakout, rests, waiting_entries
from engine.trading.executors import Executor, Revision
from engine.trading.levels import bracket
from engine.trading.plan import targets_hit
from feeds.reader import Call
from sessions.toolbox.replies import revision_text
from sessions.views.story_text import against_owner, plan_lines


def call_text(call: Call) -> str:
    """In words that read as the same call."""
    cue = ("Buy above" if call.side == "long" else "Sell below") if call.breakout else "Entry:"
    parts = ((cue, call.entries or call.entry), ("Targets:", call.targets), ("Stop:", [call.stop]))
    levels = (f"{name} {', '.join(f'{one:f}' for one in prices)}" for name, prices in parts if any(prices))
    return "\n".join([f"#{call.symbol} {call.side}", *levels])


def plan_text(trade: Executor, price: Decimal, costs: Costs) -> str:
    entries, quote = all_entries(trade), trade.quote
    start = entries[0].price if entries and (rests(trade, entries[0]) or is_breakout(trade)) else price
    stop, targets = bracket(trade, start)
    posted, own = trade.posted, f" ({trade.agent}'s own)"
    lines = [
        f"{trade.mode.upper()} · {trade.side} {trade.symbol}{trade.elsewhere} · {trade.agent}",
        f"Price now: {short(price)}",
    ]
    for entry in entries:
        how = (
            "when the price gets there"
            if is_breakout(trade)
            else "as a limit"
            if rests(trade, entry)
            else "or better, at once"
        )
        lines.append(f"Entry: {short(entry.price)} {how}, {entry.amount:.2f} {quote}")
    lines += (
        [f"Entries wait until {minute_text(trade.expires_at)}"] if trade.expires_at else ["Entry: at market"]
    )
    margin = f" at {trade.leverage}x, with {trade.margin:.2f} of margin" if trade.leverage > 1 else ""
    return "\n".join(
        [
            *lines,
            f"Stop: {short(trade.initial_stop or stop)}{'' if posted and posted.stop else own}",
            f"Targets: {_prices(targets)}{'' if posted and posted.targets else own}",
            f"Size: {trade.size:.2f} {quote}{margin}",
            f"Loss at the stop: {trade.risk:.2f} {quote}, with costs",
        ]
    )


def change_text(change: Change) -> str:
    before, after = change.before, change.after
    lines = [_heading(before)]
    if after.closing or not after.active:
        lines.append(
            "Close all of it at market" if before.status == "open" else "Cancel it: nothing has filled"
        )
        return "\n".join([*lines, f"At the stop it had {_result(change.loss_before, before)}"])
    if after.to_trim:
        coin = after.symbol.removesuffix(after.quote)
        lines.append(f"Close {short(after.to_trim)} of {short(after.held)} {coin} at market")
    for name, was, becomes in (
        ("Stop", [change.stop_before], [change.stop_after]),
        ("Targets", _targets(before), _targets(after)),
        ("Waiting entries", _entries(before), _entries(after)),
    ):
        if was != becomes:
            lines.append(f"{name}: {_prices(was)} → {_prices(becomes)}")
    return "\n".join([*lines, _at_the_stop(before, change.loss_before, change.loss_after)])


def entry_question(trade: Executor) -> str:
    return "\n".join([_heading(trade), *plan_lines(trade)])


def follow_up_question(
    trade: Executor, asked: Revision, loss_before: Decimal | None, loss_after: Decimal | None
) -> str:
    lines = [_heading(trade), f"The channel asks: {revision_text(asked)}", against_owner(trade, asked, "you")]
    if loss_before is not None and loss_after is not None:
        lines.append(_at_the_stop(trade, loss_before, loss_after))
    if asked.source and asked.source.unchecked:
        lines.append("It was read from a picture, and not checked.")
    return "\n".join(filter(None, lines))


def _at_the_stop(trade: Executor, loss_before: Decimal, loss_after: Decimal) -> str:
    was, becomes = _result(loss_before, trade), _result(loss_after, trade)
    return f"At the stop: {was}, as before" if was == becomes else f"At the stop: {was} → {becomes}"


def _heading(trade: Executor) -> str:
    return f"{trade.mode.upper()} · {trade.label} {trade.symbol} · {trade.agent} · {trade.id}"


def _entries(trade: Executor) -> list[Decimal]:
    return [entry.price for entry in waiting_entries(trade)]


def _targets(trade: Executor) -> list[Decimal]:
    return list(trade.targets[targets_hit(trade) :] or (trade.posted.targets if trade.posted else ()))


def _result(loss: Decimal, trade: Executor) -> str:
    return f"a {'loss' if loss >= 0 else 'gain'} of {abs(loss):.2f} {trade.quote}"


def _prices(prices: Iterable[Decimal]) -> str:
    return ", ".join(map(short, prices)) or "none"
