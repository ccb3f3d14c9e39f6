"""A record that is gone or damaged never passes for a new home."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from engine.clock import SystemClock
from engine.errors import UserError
from engine.storage import Database
from tests.records import command, decided, started_desk
from tests.rigs import RunningDesk, desk_process, home, stand_ins
from tests.steady.outside import rows
from tests.waiting import eventually


@pytest.fixture
async def traded(monkeypatch):
    async with started_desk(monkeypatch) as rig:
        await decided(rig, "#BTC LONG now")
        await rig.trade("open")


def files():
    return {path: path.read_bytes() for path in home().root.rglob("*.*") if path.is_file()}


def make_anew(path):
    path.unlink()
    Database(path, SystemClock()).close()


def zero_a_table(table):
    with closing(sqlite3.connect(home().database)) as db:
        sql = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = db.execute(sql, [table]).fetchone()
    with home().database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))


HARM = {
    "cut to nothing": lambda path: os.truncate(path, 0),
    "cut to a byte": lambda path: os.truncate(path, 1),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": os.remove,
    "deleted with its folder": lambda path: shutil.rmtree(path.parent),
    "deleted with every dump": lambda path: shutil.rmtree(path.parent.parent),
    "made anew": make_anew,
}


@pytest.mark.parametrize("harm", HARM)
async def test_a_lost_record_is_refused_with_both_ways_on_and_nothing_is_changed(traded, harm):
    HARM[harm](home().database)
    before = files()
    with pytest.raises(UserError, match=r"(?s)restore a backup.*start afresh"):
        await RunningDesk().__aenter__()
    for words in ("status", "export", "why T1", "backup", "rerun alpha", "audit verify"):
        result = await command(*words.split())
        assert result.code == 1 and "restore a backup" in result.err, (words, result)
    assert files().items() - {(home().lock, b"")} == before.items() - {(home().lock, b"")}


async def test_the_log_beside_an_emptied_database_is_kept():
    home().create()
    home().database.touch()
    (log := home().data / "signaldesk.db-wal").write_bytes(b"the last commits")
    with pytest.raises(UserError, match=r"is empty.*signaldesk\.db-wal"):
        await RunningDesk().__aenter__()
    with pytest.raises(UserError, match="empty"):
        Database(home().database, SystemClock(), read_only=True)
    assert log.read_bytes() == b"the last commits"


async def test_damage_to_the_ledger_is_refused(traded):
    zero_a_table("executors")
    with pytest.raises(UserError, match=r"(?s)is damaged.*restore a backup"):
        await RunningDesk().__aenter__()


async def test_damage_that_trading_does_not_touch_is_told_while_the_desk_runs(traded, monkeypatch):
    zero_a_table("offers")
    async with stand_ins(monkeypatch), desk_process():
        sql = "SELECT 1 FROM events WHERE kind = 'alert' AND data LIKE '%database is damaged%'"
        await eventually(lambda: rows(sql), 30)


async def test_the_advised_fresh_start_works_and_keeps_the_agent(traded, monkeypatch, tmp_path):
    os.truncate(home().database, 0)
    (home().root / "dump").rename(tmp_path / "dump")
    (home().agents / "alpha" / "trading_sessions").rename(tmp_path / "sessions")
    async with stand_ins(monkeypatch), RunningDesk() as rig:
        assert (rig.trades(), rig.desk.agent("alpha").state) == ([], "stopped")


async def test_an_agent_copied_into_a_new_home_is_no_sign_of_loss(traded, monkeypatch, tmp_path):
    shutil.copytree(home().agents, tmp_path / "new" / "trading_agents")
    monkeypatch.setenv("SIGNALDESK_HOME", str(tmp_path / "new"))
    async with stand_ins(monkeypatch), RunningDesk() as rig:
        assert (await rig.desk.start("alpha")).number == 2


@pytest.mark.parametrize("paired", [False, True])
async def test_a_home_that_was_set_up_but_never_ran_is_new(monkeypatch, paired):
    assert (await command("agent", "new", "alpha", "--channel", "@calls", "--decider", "rules")).code == 0
    home().create()
    if paired:
        Database(home().database, SystemClock()).close()
    async with stand_ins(monkeypatch), RunningDesk() as rig:
        assert rig.desk.roster.names() == ["alpha"]
