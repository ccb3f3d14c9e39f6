"""What the owner reads before a trade is opened or changed, in every front end."""

from collections.abc import Iterable
from decimal import Decimal

from engine.clock import minute_text
from engine.money import short
from engine.risk.hands import Change
from engine.trading.costs import Costs
from engine.trading.entries import all_entries, is_breakout, rests, waiting_entries
from engine.trading.executors import Executor
from engine.trading.levels import bracket
from engine.trading.plan import targets_hit


def plan_text(trade: Executor, price: Decimal, costs: Costs) -> str:
    entries, quote = all_entries(trade), trade.quote
    start = entries[0].price if entries and (rests(trade, entries[0]) or is_breakout(trade)) else price
    stop, targets = bracket(trade, start)
    posted, own = trade.posted, f" ({trade.agent}'s own)"
    what = f"{trade.symbol} {trade.side}{trade.elsewhere}"
    lines = [f"{trade.mode.upper()} · {trade.agent} · {what}, now at {short(price)}"]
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
    lines = [f"{before.mode.upper()} · {before.agent} · {before.symbol} {before.side} ({before.id})"]
    if after.closing or not after.active:
        lines.append(
            "Close all of it at market" if before.status == "open" else "Cancel it: nothing has filled"
        )
        return "\n".join([*lines, f"At the stop it had {_result(change.loss_before, before)}"])
    if after.to_trim:
        lines.append(f"Close {short(after.to_trim)} of {short(after.held)} at market")
    for name, was, becomes in (
        ("Stop", [change.stop_before], [change.stop_after]),
        ("Targets", _targets(before), _targets(after)),
        ("Waiting entries", _entries(before), _entries(after)),
    ):
        if was != becomes:
            lines.append(f"{name}: {_prices(was)} → {_prices(becomes)}")
    results = (_result(loss, before) for loss in (change.loss_before, change.loss_after))
    return "\n".join([*lines, f"At the stop: {' → '.join(results)}"])


def _entries(trade: Executor) -> list[Decimal]:
    return [entry.price for entry in waiting_entries(trade)]


def _targets(trade: Executor) -> list[Decimal]:
    return list(trade.targets[targets_hit(trade) :] or (trade.posted.targets if trade.posted else ()))


def _result(loss: Decimal, trade: Executor) -> str:
    return f"a {'loss' if loss >= 0 else 'gain'} of {abs(loss):.2f} {trade.quote}"


def _prices(prices: Iterable[Decimal]) -> str:
    return ", ".join(map(short, prices)) or "none"
