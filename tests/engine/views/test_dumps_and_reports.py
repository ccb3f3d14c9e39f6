import json
import shutil

import pytest
from PIL import Image

from engine.home import Home
from engine.views.dumps import Document, Dumps
from engine.views.reports import Reports
from tests.bench import BTC, FREE, Bench
from tests.standins.bot_chats import picture


@pytest.fixture
def home(tmp_path):
    built = Home(tmp_path)
    built.create()
    return built


async def test_dumps_of_one_minute_are_numbered_and_none_is_overwritten(db, clock, home):
    (home.dumps / "2026-03-02T12:00_003.md").write_text("left by a crash")
    for text in ("one", "two", "three"):
        await Dumps(db, home, durable=False).write("alpha", None, Document(text))
    clock.advance(minutes=1)
    await Dumps(db, home).write("alpha", None, Document("четыре"))
    assert {path.name: path.read_text("utf-8") for path in home.dumps.iterdir()} == {
        "2026-03-02T12:00.md": "one",
        "2026-03-02T12:00_002.md": "two",
        "2026-03-02T12:00_003.md": "left by a crash",
        "2026-03-02T12:00_004.md": "three",
        "2026-03-02T12:01.md": "четыре",
    }


async def test_a_photo_is_written_once_as_a_true_png(db, home):
    image = db.put_blob(picture(320))
    for _ in range(2):
        await Dumps(db, home, durable=False).write("alpha", None, Document("text", ((4, image),)))
    (path,) = home.images.iterdir()
    with Image.open(path) as written:
        assert (path.suffix, written.format, written.size) == (".png", "PNG", (320, 180))
    assert image.startswith(path.stem)


async def test_dumps_go_on_after_the_owner_clears_their_folder_away(db, home):
    shutil.rmtree(home.dumps)
    dump = await Dumps(db, home, durable=False).write("alpha", None, Document("text"))
    assert (home.dumps / dump.name).read_text() == "text"


def lines(home, name):
    return [json.loads(line) for line in (home.reports / f"{name}.jsonl").read_text("utf-8").splitlines()]


async def test_the_four_streams_hold_their_events(db, home):
    async with Bench(db, FREE) as bench:
        await bench.open(note="one\u2028line\nonly")
        await bench.price(BTC, 98, 110)
    Reports(db, home.reports).flush()
    assert [line["seq"] for line in lines(home, "live")] == list(range(1, db.head()[0] + 1))
    (trade,) = lines(home, "performance")
    assert (trade["pnl"], trade["closed_at"]) == ("10", "2026-03-02T12:00:00+00:00")
    assert trade["note"] == "one\u2028line\nonly"
    assert [line["pnl"] for name in ("max_drawdown", "highest_profit") for line in lines(home, name)] == [
        "-2",
        "10",
    ]


@pytest.mark.parametrize("lost_bytes", [0, 10, 200, 10_000])
def test_each_event_appears_once_after_a_crash_in_mid_write(db, home, lost_bytes):
    db.record("first")
    Reports(db, home.reports).flush()
    db.record("second")
    with pytest.raises(SystemExit), db.transaction():
        Reports(db, home.reports).flush()
        raise SystemExit
    live = home.reports / "live.jsonl"
    live.write_bytes(live.read_bytes()[: -lost_bytes or None])
    db.record("third")
    for _ in range(2):
        Reports(db, home.reports).flush()
    assert [line["event"] for line in lines(home, "live")] == ["first", "second", "third"]
