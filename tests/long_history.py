"""A desk with years behind it, made by copying one real trade with all that it left in the record."""

from datetime import datetime, timedelta

from tests.waiting import eventually

_TIMES = ("at", "created_at", "opened_at", "closed_at", "started_at")


async def trade_many_times(phone, count):
    """Leaves `count` closed trades, three hours apart, and none open."""
    await phone.fill()
    phone.desk.close_trade("T1")
    await eventually(lambda: phone.rig.trades("closed"))
    await phone.settled()
    phone.desk.supervisor.cancel("charts")  # or it would fetch candles for every copy
    db = phone.desk.db
    tables = ("ticks", "tool_calls", "executors", "orders", "fills")
    originals = [(table, dict(row)) for table in tables for row in db.rows(f"SELECT * FROM {table}")]
    events = [event for event in db.events_after(0) if "trade_id" in event.data]
    with db.transaction():
        for number in range(2, count + 1):
            for table, row in originals:
                db.insert(table, **_copy(table, row, number))
            for event in events:
                db.record(event.kind, event.agent, **event.data | {"trade_id": f"T{number}"})
        db.execute("UPDATE sessions SET tick = ?", count)
        db.remember("notices_cursor", db.head()[0])
    await eventually(lambda: db.recall("reports")[0] == db.head()[0], 120)


def _copy(table, row, number):
    copy = {name: value for name, value in row.items() if name != "seq"}
    for name, value in copy.items():
        if name in _TIMES and value:
            copy[name] = datetime.fromisoformat(value) - number * timedelta(hours=3)
        elif name in ("id", "executor_id", "order_id", "trade_id") and isinstance(value, str):
            copy[name] = value.replace("T1", f"T{number}", 1)
        elif name in ("id", "tick_id") or (table, name) == ("ticks", "number"):
            copy[name] = number
    return copy
