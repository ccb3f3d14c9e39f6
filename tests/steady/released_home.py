"""Keeps a home written by this version in homes/VERSION.tar.xz: python -m tests.steady.released_home

Run it for each release. It replaces this version's archive; those of earlier releases stay as they are.
"""

import asyncio
import io
import json
import shutil
import sys
import tarfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from bot.service.chat.outbox import Outbox
from bot.telegram.notices.notifier import Notifier
from engine.clock import SimulatedClock
from tests.records import photo
from tests.rigs import CHANNEL, MODEL_KEY, ROOT, RunningDesk, home, stand_ins, write_agent
from tests.standins.binance import KEY, SECRET
from tests.standins.messages_api import call, calls
from tests.steady.home_contents import contents
from tests.steady.outside import OWNER
from tests.steady.scratch import scratch_home
from tests.steady.scripted_model import follow_every_call
from tests.waiting import eventually

HOMES = Path(__file__).with_name("homes")
MAX_ARCHIVE_BYTES = 150_000
_START = datetime(2026, 3, 2, 12, tzinfo=UTC)
# They name this machine's paths or hold a token, or are made anew at each start.
_LEFT_OUT = (".mcp.json", "bridge.json", "reserve", "*.lock", "*-wal", "*-shm")


async def trade_a_channel(rig, world):
    """A paper stop-out that trips a guard, a live target, and a position left open in each mode."""
    desk, exchange = rig.desk, world.exchange
    await desk.start("reader")
    await desk.start("real", confirmed=True)
    for coin, fields in (("BTC", {"photo": photo(40), "photo_key": "a"}), ("SOL", {}), ("ETH", {})):
        rig.post(f"#{coin} LONG now", **fields)
        await worked(rig)
    await eventually(lambda: len(rig.trades("open")) == 5)
    await eventually(lambda: all(len(exchange.spot.open_orders(one)) == 2 for one in ("SOLUSDT", "ETHUSDT")))
    desk.db.clock.advance(seconds=5)
    await visit(rig, exchange, "BTCUSDT", 56_000, lambda: len(rig.trades("closed")) == 1)
    await visit(rig, exchange, "SOLUSDT", 170, lambda: len(rig.trades("closed")) == 3)

    desk.workspace.directives.make_standing(desk.inject_directive("reader", "Без мемкоинов 🙏").id)
    await desk.start("reader", new_session=True)
    rig.post("Good morning, 早上好", reply_to=1)
    rig.post("Good evening", number=4, edited_at=desk.db.clock.now())
    desk.workspace.posts.mark_deleted(CHANNEL.id, 2)
    await worked(rig)
    desk.pause("real")


async def run_a_grid(rig, world):
    grid = call("create_executor", type="grid", symbol="BNBUSDT", note="It moves in a range.")
    world.model.script(calls(grid, call("save_learning", text="A grid needs a range.")))
    await rig.desk.start("market")
    await eventually(lambda: [trade for trade in rig.trades("open") if trade.type == "grid"])
    await visit(rig, world.exchange, "BNBUSDT", 590, lambda: rig.events("grid_traded"))
    await worked(rig)
    rig.desk.stop("market")
    # It withdraws its bids at the next price, and the home must be at rest when it is kept.
    await eventually(lambda: not bids(rig.desk.engine.ledger.active("market")[0]))
    rig.desk.inject_directive("market", "Stop the grid on Friday.")


def bids(grid):
    return [order for order in grid.orders if order.working and order.side == "buy"]


async def visit(rig, exchange, symbol, price, done):
    """The price ends where every exchange stand-in starts, so that opening the home trades nothing."""
    before = exchange.markets["spot"].last(symbol)
    exchange.set_price(symbol, price)
    await eventually(done)
    exchange.set_price(symbol, before)
    await eventually(lambda: rig.desk.markets.prices("paper", "spot").quote(symbol).price == before)


async def worked(rig):
    await eventually(lambda: not any(agent.due() for agent in rig.desk.roster.agents.values()), 60)


async def write_home(patch):
    """Leaves the home in the folder `kept`, and returns what it holds."""
    settings = {"BINANCE_API_KEY": KEY, "BINANCE_API_SECRET": SECRET, "SIGNALDESK_ALLOW_LIVE": "true"}
    for name, value in {**settings, "TELEGRAM_ADMIN_IDS": str(OWNER)}.items():
        patch.setenv(name, value)
    patch.setenv("CC_SYMBOL_LIST", "BTC,ETH,SOL,BNB")
    write_agent("reader", "Follow clear calls.", decider="claude", symbols=["BTC", "ETH", "SOL"])
    write_agent("real", mode="live", symbols=["ETH", "SOL"])
    write_agent("market", "Trade ranges.", decider="claude", channels=[], symbols=["BNB"])
    clock = SimulatedClock(_START)
    async with stand_ins(patch, clock) as world, RunningDesk(clock) as rig:
        desk, world.model.default = rig.desk, follow_every_call
        prices = desk.markets.prices("paper", "spot")
        await eventually(
            lambda: not any(prices.stale(f"{coin}USDT") for coin in ("BTC", "ETH", "SOL", "BNB"))
        )
        await trade_a_channel(rig, world)
        await run_a_grid(rig, world)
        await Notifier(desk, Outbox(desk.db), 1).catch_up()
        desk.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copytree(home().root, "kept", ignore=shutil.ignore_patterns(*_LEFT_OUT))
        return {"at": clock.now().isoformat(), "head": desk.db.head()[1], "contents": contents(desk)}


def packed(recorded):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(_START.timestamp()), deep=False)

    Path("recorded.json").write_text(json.dumps(recorded, indent=1), encoding="utf-8")
    private = (str(Path.cwd()), str(ROOT), sys.prefix, "127.0.0.1", MODEL_KEY, KEY, SECRET)
    for path in (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "home"):
        assert not [text for text in private if text.encode() in path.read_bytes()], path
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:xz") as archive:
        archive.add("kept", "home", filter=anonymous)
        archive.add("recorded.json", filter=anonymous)
    assert content.tell() < MAX_ARCHIVE_BYTES
    return content.getvalue()


if __name__ == "__main__":
    with scratch_home() as patch:
        archive = packed(asyncio.run(write_home(patch)))
    HOMES.mkdir(exist_ok=True)
    (path := HOMES / f"{version('signaldesk')}.tar.xz").write_bytes(archive)
    print(f"{path.relative_to(ROOT)}: {len(archive):,} bytes")
