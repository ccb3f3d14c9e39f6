"""What a decider is told of a command that the gate took."""

from engine.money import exact, short
from engine.trading.executors import Executor, Revision
from sessions.ticks.log import OPPOSITE_CALL, ToolCall


def command_reply(executor: Executor, *, closes: bool = False) -> str:
    if executor.status == "cancelled":
        return f"entry cancelled: {executor.symbol} had not filled"
    if executor.closing:
        return f"close queued: {executor.label} {executor.symbol} at market"
    if closes:
        return f"entry withdrawn: what has filled of {executor.symbol} stays open with its stop"
    if executor.type == "grid":
        wait = " once the owner approves" if executor.waiting_for else ""
        return f"grid {executor.id} queued: {exact(executor.size)} USD{wait}, range and stop engine-owned"
    when = {"approval": "once the owner approves", "zone": "in the posted zone", None: "at market"}
    cost = exact(executor.size)
    return f"{executor.side} queued: {cost} USD {when[executor.waiting_for]}, TP/SL engine-owned"


def reply_to(call: ToolCall, trade: Executor) -> str:
    is_ending = trade.closing or not trade.active
    if call.opens and is_ending:
        return f"{OPPOSITE_CALL}: {command_reply(trade)}, and nothing is opened"
    if call.opens or call.closes or is_ending:
        return command_reply(trade, closes=call.closes)
    latest = (
        one
        for one in trade.revisions
        if one.at == trade.revisions[-1].at and one.source == trade.revisions[-1].source
    )
    return "; ".join(
        f"{trade.symbol} updated: {revision_text(one)}"
        if one.state == "obeyed"
        else f"waits for the owner's Approve, and nothing changes until then: {revision_text(one)}"
        for one in latest
    )


def revision_text(revision: Revision) -> str:
    stop, percent = revision.stop, revision.close_percent
    parts = (
        stop and f"stop to {stop if stop == 'entry' else short(stop)}",
        revision.targets and f"targets {', '.join(map(short, revision.targets))}",
        revision.entries and f"entries {', '.join(map(short, revision.entries))}",
        percent and f"close {short(percent)}%",
        revision.cancel_entries and "cancel waiting entries",
    )
    return ", ".join(str(part) for part in parts if part)
