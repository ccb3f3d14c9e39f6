import sqlite3
from pathlib import Path

import pytest

from engine.home import Home
from engine.storage.disk import RESERVE_BYTES, Disk
from engine.views.dumps import Document, Dumps


@pytest.fixture
def free(monkeypatch):
    space = {"bytes": 10**10}
    monkeypatch.setattr(Home, "free_bytes", lambda home: space["bytes"])
    return space


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    return home


def fail_a_write(db):
    with pytest.raises(sqlite3.OperationalError), db.transaction():
        raise sqlite3.OperationalError("database or disk is full")


async def test_low_disk_is_announced_once_also_across_a_restart_and_so_is_recovery(db, home, free):
    free["bytes"] = 150 * 2**20
    for _ in range(2):
        await Disk(db, home).check()
    free["bytes"] = 300 * 2**20
    await Disk(db, home).check()
    assert [(event.kind, event.data["free_mb"]) for event in db.events_after(0)] == [
        ("disk_low", 150),
        ("disk_freed", 300),
    ]


async def test_the_reserve_is_given_up_only_when_a_write_finds_the_disk_full_and_is_refilled(db, home, free):
    disk = Disk(db, home)
    await disk.check()
    fail_a_write(db)
    free["bytes"] = 0
    await disk.check()
    assert home.reserve.stat().st_size == RESERVE_BYTES
    fail_a_write(db)
    assert home.reserve.stat().st_size == RESERVE_BYTES - 2**20
    free["bytes"] = 10**10
    await disk.check()
    assert home.reserve.stat().st_size == RESERVE_BYTES


async def test_a_crash_between_recording_a_dump_and_naming_its_file_is_finished_at_start(
    db, home, monkeypatch
):
    with monkeypatch.context() as patched, pytest.raises(InterruptedError):
        patched.setattr(Path, "rename", interrupted)
        await Dumps(db, home).write("alpha", None, Document("the status"))
    Dumps(db, home).recover()
    assert {path.name: path.read_text() for path in home.dumps.iterdir()} == {
        "2026-03-02T12:00.md": "the status"
    }


async def test_a_dump_that_could_not_be_recorded_leaves_no_file_behind(db, home, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(InterruptedError):
        patched.setattr(db, "record", interrupted)
        await Dumps(db, home).write("alpha", None, Document("the status"))
    Dumps(db, home).recover()
    assert list(home.dumps.iterdir()) == []


def interrupted(*args, **options):
    raise InterruptedError
