from datetime import UTC, datetime
from decimal import Decimal

from bot.service.channel_profit import channel_books
from bot.service.profit import DAY, WEEK, Book, books
from tests.rigs import write_agent
from tests.standins.messages_api import call, say
from tests.waiting import eventually


def on(day, hour, amount):
    return datetime(2026, 3, day, hour, tzinfo=UTC), Decimal(amount)


def test_days_and_weeks_begin_at_midnight_utc_and_on_monday_and_are_net_of_model_cost():
    book = Book("paper", [on(1, 23, "10"), on(2, 0, "-4"), on(3, 9, "1")], [on(2, 5, "0.5")])
    now, _ = on(3, 12, 0)
    assert [day.net for _, day in book.periods(now, DAY, 3)] == [1, Decimal("-4.5"), 10]
    assert [week.net for _, week in book.periods(now, WEEK, 2)] == [Decimal("-3.5"), 10]
    assert [value for _, value in book.curve()] == [10, 6, Decimal("5.5"), Decimal("6.5")]


async def test_paper_and_live_results_are_never_added_together(phone):
    await phone.fill()
    phone.channel.post("#ETH LONG now")
    await eventually(lambda: len(phone.rig.trades("open")) == 2)
    phone.desk.close_all()
    await eventually(lambda: len(phone.rig.trades("closed")) == 2)
    phone.desk.db.update("executors", "T2", mode="live", pnl=Decimal(7))
    paper = phone.rig.trades()[0].pnl()
    assert [(book.mode, book.net) for book in books(phone.desk.db)] == [("live", 7), ("paper", paper)]


async def test_each_channel_bears_its_own_trades_and_model_cost_and_they_add_up(phone):
    write_agent(decider="claude", channels=["@calls", "@other"])
    other, db = phone.telegram.channel(-1009, "other"), phone.desk.db
    for coin in ("BTC", "ETH"):
        phone.model.script(call("open_position", symbol=coin, position="long", note="A call."), say("Done."))
    await phone.fill()
    await eventually(lambda: phone.rig.events("tick"))
    calls_cost = phone.desk.workspace.model_calls.spend("alpha")
    post = other.post("#ETH long")
    await eventually(lambda: len(phone.rig.events("tick")) == 2)
    other.edit(post, "#ETH long, as I always said")
    phone.exchange.set_price("BTCUSDT", "111000")
    await phone.rig.trade("closed")
    await phone.do("/agent alpha", "Dry run", "/closeall", "Confirm")
    await eventually(lambda: len(phone.rig.trades("closed")) == 2 and len(phone.rig.events("tick")) == 3)
    _, best, worst, rest = (await phone.do("/profit", "By channel")).text.split("\n\n")
    assert best.startswith(f"PAPER · @calls: {phone.rig.trades()[0].pnl() - calls_cost:+.2f} USDT")
    assert f"Without the best trade: {-calls_cost:+.2f}" in best
    assert all(words in worst for words in ("@other: -0.", "Deepest drawdown: 0.", "edited: 1 · deleted: 0"))
    assert "not from a post" in rest
    assert sum(row.book.net for row in channel_books(db, "paper").values()) == books(db)[0].net
