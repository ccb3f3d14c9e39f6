"""Nothing that grows with history runs on the event loop, and no slow answer holds up the owner's Stop."""

import asyncio
import sys
import threading
from datetime import timedelta

import pytest

from bot.service import queries
from bot.telegram.features import evidence, profit
from bot.telegram.notices.digest import digest
from engine.clock import start_of_day
from engine.trading.executors import Executor
from engine.views.reports import Reports
from tests.long_history import trade_many_times
from tests.records import command
from tests.waiting import eventually

TRADES = 300


@pytest.fixture
async def aged(phone):
    await trade_many_times(phone, TRADES)
    return phone


def rows_read_on_the_loop(phone):
    """A list that grows by one for each row that the desk's own connection gives."""
    connection, read = phone.desk.db._connection, []
    make_row = connection.row_factory
    connection.row_factory = lambda *row: read.append(1) or make_row(*row)
    return read


def threads_that_call(monkeypatch, owner, name):
    real, threads = getattr(owner, name), set()

    def noted(*args, **options):
        threads.add(threading.current_thread())
        return real(*args, **options)

    monkeypatch.setattr(owner, name, noted)
    return threads


async def test_status_lists_every_trade_without_valuing_one_on_the_loop(aged, monkeypatch):
    threads = threads_that_call(monkeypatch, Executor, "as_trade")
    assert (await command("status", "--json")).out.count('"status": "closed"') == TRADES
    assert threads and threading.current_thread() not in threads
    assert sys.getswitchinterval() < 0.001


async def test_profit_and_why_are_worked_out_off_the_loop(aged, monkeypatch):
    watched = ((profit, "_record"), (profit, "_period"), (queries, "trade_story"))
    callers = [threads_that_call(monkeypatch, *function) for function in watched]
    assert f"of {TRADES}" in (await aged.do("/profit", "By channel")).text
    await aged.do("/profit", "By week", "/trades", "BTCUSDT T1", "Why")
    assert all(threads and threading.current_thread() not in threads for threads in callers)


async def test_the_csv_button_loads_no_trade_on_the_loop(aged, monkeypatch):
    threads = threads_that_call(monkeypatch, Executor, "as_trade")
    await aged.do("/trades", "Send as CSV")
    assert len(aged.telegram.calls_to("sendDocument")) == 1
    assert threads and threading.current_thread() not in threads


async def test_the_digest_reads_its_own_day_alone(aged):
    event = aged.desk.db.record("day_ended", day=start_of_day(aged.clock.now()) - timedelta(days=1))
    read = rows_read_on_the_loop(aged)
    assert "Closed 8," in digest(aged.desk, event).text
    assert len(read) < 30


async def test_lost_reports_are_written_again_in_steps(aged, monkeypatch):
    db, live, steps = aged.desk.db, aged.desk.home.reports / "live.jsonl", []
    before, flush = live.read_bytes(), Reports.flush
    monkeypatch.setattr(Reports, "flush", lambda *args: steps.append(1) or flush(*args))
    live.unlink()
    last = db.record("noted").seq
    await eventually(lambda: db.recall("reports")[0] >= last)
    assert live.read_bytes().startswith(before) and len(steps) >= last / 200


@pytest.mark.parametrize(
    ("feature", "steps"),
    [(evidence, ("/trades", "BTCUSDT T1", "Chart")), (profit, ("/profit", "Equity chart"))],
)
async def test_stop_does_not_wait_for_a_chart(phone, monkeypatch, feature, steps):
    await trade_many_times(phone, 2)
    drawing = asyncio.Event()

    async def never_drawn(*_):
        drawing.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(feature, "drawn", never_drawn)
    stop = phone.owner.button("Stop", await phone.do("/agent", "alpha"))
    phone.owner.tap(phone.owner.button(steps[-1], await phone.do(*steps[:-1])))
    await eventually(drawing.is_set)
    phone.owner.tap(stop)
    await eventually(lambda: phone.desk.agent("alpha").state == "stopped", 1.5)
