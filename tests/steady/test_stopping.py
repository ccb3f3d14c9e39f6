"""A full disk and SIGTERM, in a desk process of its own."""

import asyncio
import os
import subprocess

import pytest

from bot.bridge.client import address_file
from engine.errors import UserError
from engine.storage.disk import RESERVE_BYTES
from tests.rigs import RunningDesk, home, write_agent
from tests.steady.forks import Forked
from tests.steady.outside import rows
from tests.steady.scripted_model import follow_every_call
from tests.waiting import eventually


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=240m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    monkeypatch.setenv("SIGNALDESK_HOME", str(disk / "home"))
    yield disk
    subprocess.run(["umount", disk], check=True)


def fill(path):
    with open(path, "wb", buffering=0) as file, pytest.raises(OSError, match="No space left"):
        while True:
            file.write(bytes(2**20))


async def chain_verifies():
    audit = Forked("audit", "verify", log="audit.log")
    assert await audit.exit_code() == 0, audit.output


async def test_a_full_disk_stops_entries_alerts_and_still_records_a_stop_out(small_disk, outside):
    write_agent()
    async with outside.desk("alpha") as desk:
        outside.channel.post("#BTC LONG now")
        await outside.owner.sees("opened")
        await eventually(lambda: home().reserve.stat().st_size == RESERVE_BYTES)
        fill(small_disk / "filler")

        outside.exchange.set_price("BTCUSDT", 56_000)
        outside.channel.post("#ETH LONG now")
        await outside.owner.sees("The disk is nearly full")
        await outside.owner.sees("BTCUSDT closed")
        await eventually(lambda: rows("SELECT 1 FROM tool_calls WHERE NOT ok AND result LIKE '%disk%'"))
        assert rows("SELECT symbol, close_reason FROM executors") == [("BTCUSDT", "stop_loss")]
        assert home().reserve.stat().st_size < RESERVE_BYTES

        os.remove(small_disk / "filler")
        await outside.owner.sees("The disk has room again")
        outside.channel.post("#SOL LONG now")
        await outside.owner.sees("SOLUSDT opened")
        assert await desk.terminate() == 0
    assert len((home().reports / "live.jsonl").read_bytes().splitlines()) == len(rows("SELECT 1 FROM events"))
    await chain_verifies()


@pytest.mark.parametrize("ending", ["terminate", "kill"])
async def test_a_desk_starts_on_a_full_disk_guards_its_position_and_says_so(small_disk, outside, ending):
    write_agent()
    async with outside.desk("alpha") as desk:
        outside.channel.post("#BTC LONG now")
        await outside.owner.sees("opened")
        await eventually(lambda: home().reserve.stat().st_size == RESERVE_BYTES)
        await getattr(desk, ending)()
    address_file(home()).unlink(missing_ok=True)
    fill(small_disk / "filler")
    await chain_verifies()

    async with outside.desk() as desk:
        await outside.owner.sees("started on a full disk")
        fill(small_disk / "more")
        outside.exchange.set_price("BTCUSDT", 56_000)
        await outside.owner.sees("BTCUSDT closed")
        assert home().reserve.stat().st_size >= RESERVE_BYTES / 2
        assert await desk.terminate() == 0, desk.output
    await chain_verifies()


async def test_a_full_disk_with_no_reserve_left_is_named(small_disk, outside):
    async with RunningDesk():
        await eventually(lambda: home().reserve.exists() and home().reserve.stat().st_size == RESERVE_BYTES)
    home().reserve.unlink(missing_ok=True)
    fill(small_disk / "filler")
    with pytest.raises(UserError, match="is full and the reserve is used up"):
        await RunningDesk().__aenter__()


async def test_sigterm_in_mid_tick_stops_cleanly_and_the_next_start_repeats_no_order(outside):
    write_agent(decider="claude")
    outside.model.script(follow_every_call, lambda body: asyncio.Event().wait())
    outside.model.default = follow_every_call
    async with outside.desk("alpha") as desk:
        outside.channel.post("#BTC LONG now")
        await eventually(lambda: len(outside.model.requests) == 2)
        assert await desk.terminate() == 0

    assert "Traceback" not in desk.output and "ERROR" not in desk.output, desk.output
    assert rows("SELECT state, error FROM ticks") == [("failed", "The tick was interrupted")]
    assert not address_file(home()).exists()
    assert len((home().reports / "live.jsonl").read_bytes().splitlines()) == len(rows("SELECT 1 FROM events"))

    async with outside.desk():
        await eventually(lambda: rows("SELECT 1 FROM ticks WHERE state = 'done'"))
        await outside.owner.sees("opened")
    assert rows("SELECT count(*) FROM orders") == [(1,)]
