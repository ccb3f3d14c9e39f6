"""Times `audit verify`, `archive` and `backup` on a made-up home: python benchmarks/audit_scale.py [DUMPS]"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from engine.clock import SimulatedClock
from engine.home import Home
from engine.storage import Database
from engine.views.dumps import Document, Dumps


async def fill(home: Home, count: int) -> None:
    home.create()
    clock = SimulatedClock(datetime(2026, 1, 1, tzinfo=UTC))
    with closing(Database(home.database, clock, durable=False)) as db, db.transaction():
        dumps = Dumps(db, home, durable=False)
        for number in range(count):
            await dumps.write("alpha", None, Document(f"Status {number:07} of alpha.\n" * 160))
            clock.advance(minutes=5)


def measure(home: Home, *args: str) -> None:
    environment, began = os.environ | {"SIGNALDESK_HOME": str(home.root)}, time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "bot", *args], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{args[0]}: exit {status}, {time.monotonic() - began:.1f} s, at most {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        if sys.argv[1:2] == ["--fill"]:
            asyncio.run(fill(Home(Path(sys.argv[2])), int(sys.argv[3])))
            sys.exit()
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--fill", folder, (*sys.argv, "100000")[1]], check=True)
        measure(home, "audit", "verify")
        measure(home, "backup", folder)
        measure(home, "archive", "--before", "2030-01-01")
