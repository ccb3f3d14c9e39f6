"""Commands that only read change nothing, need no write permission, and pass on no terminal escape."""

import json
import logging
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import aiohttp
import pytest

from bot.logs import start_logging
from bot.web.access import Access
from bot.web.server import serve_viewer
from engine.storage import Database
from tests.records import command, decided, started_desk
from tests.rigs import ROOT, home

READERS = ("status", "agent list", "export", "why T1", "audit verify", "backup copy.tar.gz")
ESCAPES = "\x1b]0;title\x07 \x9bJ \x7f \rover"
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Permission bits bind root only once it gives these up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
RUN_EACH = """
import asyncio, os, sys
from tests.records import command
assert not os.access(os.environ["SIGNALDESK_HOME"], os.W_OK)
for words in sys.argv[1:]:
    result = asyncio.run(command(*words.split()))
    assert result.code == 0, (words, result)
    print(result.out)
"""


@pytest.fixture
async def killed(monkeypatch, tmp_path):
    """The home is that of a stopped desk. This is a copy as a kill would leave it, its trade in the log."""
    async with started_desk(monkeypatch) as rig:
        await decided(rig, f"#BTC LONG now {ESCAPES}")
        await rig.trade("open")
        # In another process, since closing the file in this one would drop the desk's locks.
        subprocess.run(["cp", "-r", home().root, tmp_path / "killed"], check=True)
    (tmp_path / "killed" / "dump" / "data" / "bridge.json").unlink()
    return tmp_path / "killed"


def files():
    return {path: path.read_bytes() for path in home().root.rglob("*") if path.is_file()}


async def test_a_home_of_an_older_schema_is_read_and_left_as_it_is(killed):
    with closing(sqlite3.connect(home().database)) as db:
        db.executescript("DROP TABLE offers; PRAGMA user_version = 5;")
    before = files()
    for words in READERS:
        result = await command(*words.split())
        assert result.code == 0, (words, result)
    async with serve_viewer(home(), Access(port=0)) as url, aiohttp.ClientSession(url) as client:
        assert "BTCUSDT" in await (await client.get("/trades/T1")).text()
    assert files() == before


async def test_tables_and_columns_that_an_older_schema_lacks_read_as_empty_and_as_defaults(killed, clock):
    with closing(sqlite3.connect(home().database)) as db:
        db.executescript("DROP TABLE offers; ALTER TABLE ticks DROP decision; PRAGMA user_version = 5;")
    with closing(Database(home().database, clock, read_only=True)) as db:
        assert db.rows("SELECT used FROM offers") == []
        assert tuple(db.row("SELECT agent, decision FROM ticks")) == ("alpha", "")
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.record("written")


@pytest.mark.skipif(UNPRIVILEGED and not shutil.which("setpriv"), reason="root needs setpriv")
@pytest.mark.parametrize("state", ["stopped", "killed", "killed, with no index"])
async def test_a_home_without_write_permission_is_read(killed, monkeypatch, state):
    if state != "stopped":
        monkeypatch.setenv("SIGNALDESK_HOME", str(killed))
    if "no index" in state:
        (home().data / "signaldesk.db-shm").unlink()
    before = files()
    subprocess.run(["chmod", "-R", "a-w", home().root], check=True)
    result = subprocess.run(
        [*UNPRIVILEGED, sys.executable, "-c", RUN_EACH, *READERS],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    subprocess.run(["chmod", "-R", "u+w", home().root], check=True)
    assert result.returncode == 0, result.stderr
    assert "T1,alpha,position" in result.stdout and "The record verifies" in result.stdout
    assert files() == before


async def test_no_command_passes_on_a_terminal_escape(killed):
    for words in ("export", "status --json", "why T1", "why T1 --json"):
        shown = (await command(*words.split())).out
        assert "title" in shown and not CONTROL.search(shown.replace("\r\n", "\n")), words
    assert ESCAPES in json.loads(shown)["post"]["text"]
    refused = await command("export", "--out", f"missing/{ESCAPES}")
    assert "title" in refused.err and not CONTROL.search(refused.err)


def test_the_log_passes_on_no_terminal_escape(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    start_logging()
    logging.getLogger("desk").warning("The post said %s", ESCAPES)
    logged = capsys.readouterr().err
    assert "title" in logged and not CONTROL.search(logged)
