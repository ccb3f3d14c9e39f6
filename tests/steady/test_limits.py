"""Input far past each limit in docs/reference/limits.md, given to a process that cannot hold it."""

import gzip
import json
import resource
import struct
import sys
import zlib
from pathlib import Path

import pytest

from engine.errors import UserError
from tests.rigs import ROOT, home, write_agent
from tests.steady.forks import Forked
from tests.steady.outside import ask, rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
SPARE_BYTES = 400 * 2**20
HUGE_BYTES = 4 * 2**30
# Of processor time, which a busy machine does not stretch.
QUICK_SECONDS = 5


def huge(path, start=""):
    """A sparse file, which takes no room."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.write(start.encode())
        file.truncate(HUGE_BYTES)
    return path


def export():
    post = {"id": 1, "type": "message", "date_unixtime": "1767225600", "text": "#BTC LONG now"}
    chat = {"name": "Calls", "type": "public_channel", "id": 1, "messages": [post]}
    Path("result.json").write_text(json.dumps(chat))
    return "result.json"


def png_of(side):
    """Its header is all that may be read."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")


async def refusal(*args, **options):
    async with Forked(*args, log="command.log", spare_bytes=SPARE_BYTES, **options) as command:
        resource.prlimit(command.pid, resource.RLIMIT_CPU, (QUICK_SECONDS, QUICK_SECONDS))
        assert await command.exit_code() == 1, command.output
    assert command.output.count("Error:") == 1 and "SIGNALDESK_DEBUG" not in command.output, command.output
    return command.output


async def test_a_huge_env_file_is_refused():
    huge(".env")
    assert ".env is over 100 kB" in await refusal("run")


async def test_a_huge_agent_file_is_refused():
    assert "agent.md is over 200 kB" in await refusal("replay", export(), "--agent", huge("agent.md"))


@pytest.mark.parametrize(("name", "start"), [("result.json", "{"), ("messages.html", "<!DOCTYPE html>")])
async def test_a_huge_export_is_refused(name, start):
    Path("BTCUSDT.csv").touch()
    assert "the limit is 200 MB" in await refusal("replay", huge(name, start), "--candles", "BTCUSDT.csv")


async def test_a_huge_candle_file_is_refused():
    huge("candles/BTCUSDT.csv")
    assert "BTCUSDT.csv holds over 256 MB" in await refusal("replay", export(), "--candles", "candles")


async def test_a_small_candle_file_that_unpacks_to_a_huge_one_is_refused():
    Path("BTCUSDT.csv.gz").write_bytes(gzip.compress(bytes(2**20)) * (HUGE_BYTES // 2**20))
    assert "holds over 256 MB" in await refusal("replay", export(), "--candles", "BTCUSDT.csv.gz")


async def test_a_huge_post_is_refused_by_the_read_command():
    assert "a post is at most 40,000 characters" in await refusal("read", stdin=huge("posts", '{"text": "'))


async def test_a_running_desk_refuses_each_oversized_input_and_trades_on(outside):
    write_agent()
    async with outside.desk("alpha", spare_bytes=SPARE_BYTES):
        with pytest.raises(UserError, match="A request is at most 1 MB"):
            await ask("directive", name="alpha", text="x" * 50_000_000)
        with pytest.raises(UserError, match="A directive is at most 8,000 characters"):
            await ask("directive", name="alpha", text="x" * 900_000)
        entry = {"symbol": "ETHUSDT", "position": "long", "note": "x" * 900_000}
        reply = await ask("call_tool", name="alpha", tool="open_position", args=entry)
        assert reply["is_error"] and "at most 4000 characters" in reply["content"][0]["text"]

        outside.channel.post("#ETH LONG now " + "x" * 4_000_000)
        outside.channel.post_file(png_of(60_000), "image/png", "Many pixels")
        outside.channel.post_file(bytes(200 * 2**20), "image/png", "Many bytes")
        outside.channel.post("#BTC LONG now")
        await outside.owner.sees("BTCUSDT opened")

        huge(home().agent_file("alpha"))
        await outside.owner.sees("agent.md is over 200 kB")

    assert rows("SELECT symbol FROM executors") == [("BTCUSDT",)]
    assert rows("SELECT count(image) FROM messages") == [(0,)]
    assert [text for (text,) in rows("SELECT text FROM messages ORDER BY number LIMIT 3")] == [
        "[A post of 4,000,014 characters was not read: the limit is 40,000.]",
        "Many pixels",
        "Many bytes",
    ]
    reasons = rows("SELECT data ->> 'reason' FROM events WHERE kind = 'photo_refused'")
    assert reasons == [("the picture has over 40,000,000 pixels",)]


def test_the_page_states_the_limits_that_the_code_has():
    from bot.bridge.server import MAX_REQUEST_BYTES
    from bot.locations import MAX_ENV_BYTES
    from engine.candles.files import MAX_FILE_BYTES
    from feeds.exports.files import MAX_EXPORT_BYTES
    from feeds.photos import MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS
    from feeds.posts import MAX_POST_CHARS
    from sessions.agents.directives import MAX_DIRECTIVE_CHARS
    from sessions.agents.file import MAX_AGENT_FILE_BYTES
    from sessions.toolbox.specs import MAX_NOTE_CHARS

    page = (ROOT / "docs" / "reference" / "limits.md").read_text(encoding="utf-8")
    for row in (
        f"| Post | {MAX_POST_CHARS:,} characters",
        f"| Note | {MAX_NOTE_CHARS:,} characters",
        f"| Directive | {MAX_DIRECTIVE_CHARS:,} characters",
        f"| Image | {MAX_PHOTO_PIXELS:,} pixels",
        f"| Image file | {MAX_PHOTO_BYTES // 2**20} MB",
        f"| `agent.md` | {MAX_AGENT_FILE_BYTES // 1000} kB",
        f"| `.env` | {MAX_ENV_BYTES // 1000} kB",
        f"| Export | {MAX_EXPORT_BYTES // 2**20} MB",
        f"| Candle file | {MAX_FILE_BYTES // 2**20} MB",
        f"| Bridge request | {MAX_REQUEST_BYTES // 2**20} MB",
    ):
        assert row in page
