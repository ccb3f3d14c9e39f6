import asyncio
import csv
import io
import json
import os
import pty
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from engine.clock import SimulatedClock, SystemClock
from engine.home import Home
from engine.storage import Database
from engine.storage.events import GENESIS, chain_hash
from engine.trading.ledger import Ledger
from engine.views.dumps import Document, Dumps, image_name
from sessions.audit.archive import archive
from sessions.audit.verify import verify
from tests.records import command, decided, photo, priced, started_desk
from tests.rigs import home, spawn
from tests.standins.messages_api import call

NOTE = '=HYPERLINK("x")\n-2+3;@SUM(1) Биткоин 比特币 \x00 end'


async def trade_once(rig):
    rig.world.model.script(call("open_position", symbol="BTC", position="long", note=NOTE))
    await decided(rig, "BTC long now", photo=photo(1), photo_key="a")
    return await rig.trade("open")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    async def build(monkeypatch):
        async with started_desk(monkeypatch, decider="claude") as rig:
            trade = await trade_once(rig)
            rig.desk.engine.ledger.add_funding(trade.id, "f1", -trade.cost / 1000, trade.opened_at)
            rig.desk.close_trade(trade.id)
            await rig.trade("closed")
            await rig.desk.call_tool("alpha", "open_position", {"size": float("nan")})
            await rig.desk.call_tool("alpha", "open_position", "text")
            rig.desk.workspace.directives.add_rule("alpha", "No weekends")

    folder = tmp_path_factory.mktemp("original")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SIGNALDESK_HOME", str(folder))
        monkeypatch.chdir(folder)
        asyncio.run(build(monkeypatch))
    return folder


@pytest.fixture
def record(original):
    shutil.copytree(original, home().root)
    return home()


def tamper(record, script):
    with closing(sqlite3.connect(record.database)) as db:
        db.executescript(f"DROP TRIGGER IF EXISTS notes_are_permanent; {script}")


async def test_an_untouched_record_verifies_against_a_kept_head(record):
    found = json.loads((await command("audit", "verify", record.root, "--json")).out)
    assert found["ok"] and found["events"] > 15
    kept = await command("audit", "verify", "--head", found["head"][:12].upper() + "…")
    assert kept.code == 0 and f"event {found['events']}" in kept.out
    assert "first 8 digits" in (await command("audit", "verify", "--head", "ab")).err
    assert "holds no record" in (await command("audit", "verify", "elsewhere")).err


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("UPDATE events SET data = 'x' WHERE seq = 3", "Event 3 ("),
        ("DELETE FROM events WHERE seq = 3", "Event 3 is missing"),
        ("DELETE FROM events WHERE kind = 'rule_added'", "Directive 1 is not in the chain"),
        ("UPDATE dumps SET text = text || ' '", "The stored text of dump"),
        ("UPDATE dumps SET text = CAST(x'ff00' AS TEXT)", "The stored text of dump"),
        ("UPDATE dumps SET images = '[]'", "The stored text of dump"),
        ("DELETE FROM dumps", ".md is missing"),
        ("UPDATE ticks SET facts = '{}'", "The input of the tick"),
        (
            "UPDATE blobs SET content = x'00' WHERE id IN (SELECT image FROM messages)",
            "An image of version 1",
        ),
        ("UPDATE blobs SET content = x'00' WHERE id IN (SELECT system_prompt FROM ticks)", "stored prompt"),
        ("UPDATE model_calls SET request = x'00' WHERE id = 2", "request of model call 2 was altered"),
        ("UPDATE model_calls SET response = '{}'", "reply to model call 1 was altered"),
        ("DELETE FROM model_calls WHERE id = 1", "request of model call 1 is missing"),
        ("UPDATE fills SET price = '1' WHERE seq = 2", "of trade T1 was altered"),
        ("UPDATE fills SET at = '2020-01-01'", "The fill"),
        ("DELETE FROM fills", "of trade T1 is missing"),
        ("INSERT INTO fills SELECT 9, order_id, 'x', at, 1, 1, 0, 0 FROM fills LIMIT 1", "not in the chain"),
        ("UPDATE funding SET amount = '5'", "funding payment of trade T1 was altered"),
        ("UPDATE orders SET side = 'sell'", "Order "),
        ("UPDATE post_versions SET text = 'BTC short'", "Version 1 of post 1"),
        ("UPDATE executors SET note = note || '!'", "note or subject of trade T1 was altered"),
        ("UPDATE executors SET close_note = 'Wise'", "closing note of trade T1 was altered"),
        ("UPDATE executors SET source = NULL", "The source of trade T1 was altered"),
        ("UPDATE executors SET source = json_set(source, '$.version_id', 2)", "The source of trade T1"),
        ("UPDATE executors SET tick_id = 2", "The tick of trade T1 was altered"),
        ("UPDATE executors SET market = 'futures'", "note or subject of trade T1 was altered"),
        (
            "DELETE FROM blobs WHERE id IN (SELECT system_prompt FROM ticks)",
            "The prompt of the tick with id 1 is missing",
        ),
        ("UPDATE model_calls SET charge = '0'", "reply to model call 1 was altered"),
        ("UPDATE ticks SET origin = 'mcp'", "Tick 1 of session 1 of alpha was altered"),
        (
            "INSERT INTO ticks (agent, session, number, origin, state, started_at) "
            "VALUES ('alpha', 1, 99, 'post', 'done', '2026')",
            "Tick 99 of session 1 of alpha is not in the chain",
        ),
        ("UPDATE tool_calls SET trade_id = NULL", "A call of open_position"),
        (
            "INSERT INTO tool_calls SELECT 99, agent, tick_id, at, tool, '{}', result, ok, trade_id, NULL "
            "FROM tool_calls LIMIT 1",
            "Tool call 99 is not in the chain",
        ),
        ("UPDATE ticks SET reasoning = 'Sure'", "Tick 1 of session 1 of alpha was altered"),
        ("UPDATE tool_calls SET args = '{}'", "A call of open_position"),
        ("UPDATE directives SET text = 'Weekends'", "Directive 1 was altered"),
        ("UPDATE fills SET fee = '0'; UPDATE post_versions SET text = ''", "Version 1 of post 1"),
    ],
)
async def test_the_first_changed_row_is_named(record, script, named):
    tamper(record, script)
    assert named in (await verify(record)).problem


@pytest.mark.parametrize("folder", ["dumps", "images"])
async def test_an_altered_missing_or_planted_file_is_named(record, folder):
    path = min(getattr(record, folder).iterdir())
    path.with_name(".DS_Store").touch()
    planted = Path(shutil.copy(path, path.with_stem("planted")))
    assert f"{planted.name} is not in the chain" in (await verify(record)).problem
    path.write_bytes(path.read_bytes() + b" ")
    finished = await command("audit", "verify")
    assert finished.code == 1 and f"{path.name} was altered" in finished.out
    path.unlink()
    assert f"{path.name} is missing" in (await verify(record)).problem


async def test_a_closing_note_is_covered_also_when_the_engine_ends_the_trade(record):
    with closing(Database(record.database, SystemClock())) as db:
        ledger = Ledger(db)
        fresh = replace(ledger.get("T1"), id="T2", status="open", source=None, close_note=None)
        ledger.create(fresh, [])
        db.update("executors", "T2", close_note="Planted")
        assert "closing note of trade T2 is not in the chain" in (await verify(record)).problem
        ledger.amend("T2", "exit_due", closing="closed", close_note="Planted")
    assert (await verify(record)).ok
    tamper(record, "UPDATE executors SET close_note = 'Wise' WHERE id = 'T2'")
    assert "closing note of trade T2 was altered" in (await verify(record)).problem


async def test_a_home_killed_before_its_newest_dump_was_named_verifies_and_is_backed_up_whole(record):
    newest = max(record.dumps.iterdir())
    draft = newest.rename(record.dumps / ".draft")
    assert (await verify(record)).ok
    await command("backup", "copy.tar.gz")
    with tarfile.open("copy.tar.gz") as tar:
        tar.extractall("copy", filter="data")
    assert (await verify(Home(Path("copy")))).ok
    draft.write_text("Another status")
    assert f"{newest.name} is missing" in (await verify(record)).problem


@pytest.mark.parametrize("folder", ["trading_agents/alpha", "dump"])
async def test_a_backup_is_not_left_where_the_next_one_would_take_its_keys_along(record, folder):
    refused = await command("backup", record.root / folder, "--with-keys")
    assert refused.code == 1 and "Write it somewhere else" in refused.err
    assert not list(record.root.rglob("*.tar.gz"))


async def test_only_a_kept_head_exposes_a_chain_that_was_computed_anew(record):
    kept, head = (await verify(record)).head, GENESIS
    with closing(sqlite3.connect(record.database)) as db, db:
        db.execute("UPDATE events SET at = '2020' WHERE seq = 1")
        for event in db.execute("SELECT seq, at, kind, agent, data FROM events").fetchall():
            head = chain_hash(head, *event)
            db.execute("UPDATE events SET hash = ? WHERE seq = ?", (head, event[0]))
    assert (await verify(record)).ok
    assert "rewritten" in (await verify(record, kept[:16])).problem


async def test_the_export_is_safe_in_a_spreadsheet(record):
    assert (await command("export", "--agent", "alpha", "--out", "trades.csv")).code == 0
    content = Path("trades.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf") and (await command("export")).out.encode() == content
    (trade,) = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert float(trade["pnl"]) < 0 and trade["funding"] == "-0.1" and trade["channel"] == "'@calls"
    assert trade["note"] == "'=HYPERLINK(\"x\")\n'-2+3;'@SUM(1) Биткоин 比特币 \x00 end"
    assert "no agent 'beta'" in (await command("export", "--agent", "beta")).err
    assert "cannot be written" in (await command("export", "--out", "no/trades.csv")).err
    assert "own record" in (await command("export", "--out", record.database)).err


async def test_an_export_to_the_terminal_passes_on_no_control_character(record):
    screen, terminal = pty.openpty()
    assert await (await spawn("export", stdout=terminal)).wait() == 0
    shown = os.read(screen, 10_000).decode()
    os.close(terminal)
    os.close(screen)
    assert "比特币 \ufffd end" in shown


async def test_keys_and_the_login_are_backed_up_only_on_request(record):
    (record.root / ".env").write_text("BINANCE_API_KEY=k")
    with closing(sqlite3.connect(record.telegram_session)) as login:
        login.execute("CREATE TABLE sessions (key)")
    assert "no keys" in (await command("backup", "plain.tgz")).out
    assert "It holds .env and telegram.session" in (await command("backup", "all.tgz", "--with-keys")).out
    with tarfile.open("plain.tgz") as plain, tarfile.open("all.tgz") as full:
        assert {*full.getnames()} - {*plain.getnames()} == {".env", "dump/data/telegram.session"}
    assert "exists already" in (await command("backup", "all.tgz")).err
    assert "folder is not there" in (await command("backup", "no/all.tgz")).err


async def test_a_busy_desk_verifies_and_its_backup_restores_into_a_working_desk(monkeypatch, tmp_path):
    async with started_desk(monkeypatch, decider="claude") as rig:
        trade = await trade_once(rig)

        async def keep_busy():
            for shade in range(255):
                rig.post(f"Chart {shade}", photo=photo(shade), photo_key=str(shade))
                await rig.desk.call_tool("alpha", "get_status", {})
                await asyncio.sleep(0.02)

        busy = asyncio.create_task(keep_busy())
        checked, copied = await command("audit", "verify"), await command("backup")
        busy.cancel()
        assert (checked.code, copied.code) == (0, 0), (checked, copied)
        (path,) = tmp_path.glob("signaldesk-backup-*.tar.gz")
        assert path.stat().st_mode & 0o777 == 0o600
        with tarfile.open(path) as tar:
            tar.extractall(tmp_path / "restored", filter="data")
        monkeypatch.setenv("SIGNALDESK_HOME", str(tmp_path / "restored"))
        assert (await verify(home())).problem is None
        await rig.restart()
        await priced(rig)
        assert rig.desk.agent("alpha").state == "running"
        rig.desk.close_trade(trade.id)
        assert (await rig.trade("closed")).note == NOTE
        assert (await verify(home())).problem is None


@pytest.fixture
async def months():
    """A dump in each of three months. January's first image is shown again in March."""
    old = home()
    old.create()
    clock = SimulatedClock(datetime(2026, 1, 5, tzinfo=UTC))
    with closing(Database(old.database, clock, durable=False)) as db:
        shared, january, february = (db.put_blob(photo(shade)) for shade in (0, 100, 200))
        for images in ((shared, january), (february,), (shared,)):
            await Dumps(db, old).write("alpha", None, Document("Status", tuple((6, one) for one in images)))
            clock.advance(days=30)
    return old, image_name(shared)


def files(home: Home):
    return {path.name: path.read_bytes() for path in (*home.dumps.iterdir(), *home.images.iterdir())}


async def test_old_files_are_packed_by_month_and_stay_covered_by_the_chain(months):
    old, shared = months
    before = files(old)
    assert (await command("archive", "--before", "2026/3/1")).out.count("2 files packed") == 2
    assert set(files(old)) == {"2026-03-06T00:00.md", shared}
    assert (await verify(old)).ok
    assert "No dump file" in (await command("archive", "--before", "2026-03-01")).out
    await archive(old, date(2026, 4, 1))
    assert not files(old) and (await verify(old)).ok
    await command("backup", "copy.tar.gz")
    with tarfile.open("copy.tar.gz") as tar:
        tar.extractall("copy", filter="data")
    assert (await verify(Home(Path("copy")))).ok
    packed = sorted(old.root.glob("dump/archive/*"))
    with zipfile.ZipFile(packed[1], "a") as february:
        february.writestr("mcp/planted.md", "")
    assert "planted.md in dump/archive/2026-02.zip" in (await verify(old)).problem
    for path in packed:
        shutil.unpack_archive(path, old.dumps.parent)
    assert files(old) == before | {"planted.md": b""}
    (old.dumps / "2026-03-06T00:00.md").unlink()
    with zipfile.ZipFile(packed[2], "w") as march:
        march.writestr("mcp/2026-03-06T00:00.md", "Another status")
    assert "2026-03-06T00:00.md was altered" in (await verify(old)).problem


@pytest.mark.parametrize("step", ["replace", "unlink"])
async def test_an_archive_run_that_is_cut_off_loses_nothing(months, monkeypatch, step):
    old, _ = months

    def cut_off(*args, **options):
        raise InterruptedError

    with monkeypatch.context() as patched, pytest.raises(InterruptedError):
        patched.setattr(Path, step, cut_off)
        await archive(old, date(2026, 4, 1))
    assert (await verify(old)).ok
    await archive(old, date(2026, 4, 1))
    assert not files(old) and (await verify(old)).ok


async def test_an_altered_file_or_an_ambiguous_date_packs_nothing(months):
    old, _ = months
    min(old.dumps.iterdir()).write_text("Another status")
    before = files(old)
    assert "was altered" in (await command("archive", "--before", "2026-03-01")).err
    assert "year first" in (await command("archive", "--before", "01/03/2026")).err
    assert "out of range" in (await command("archive", "--before", "2026-02-30")).err
    assert files(old) == before
