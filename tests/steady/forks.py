"""Runs `signaldesk …` in processes forked from one that has done the slow imports."""

import asyncio
import multiprocessing
import os
import resource
import sys
from functools import partial
from pathlib import Path

from tests.waiting import eventually

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.steady.imported"])
# Telegram's own pace, a message a second, would leave a busy desk's notices queued for an hour.
_PACE_SECONDS = 0.02


class Forked:
    """Both output streams are added to `log`. `spare_bytes` caps memory beyond what the imports took."""

    def __init__(self, *args, log="desk.log", stdin=os.devnull, spare_bytes=None):
        self.log = Path(log).resolve()
        self.log.touch()
        words = ([str(arg) for arg in args], dict(os.environ), str(self.log), str(stdin), spare_bytes)
        self._process = _forks.Process(target=_run, args=words, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def output(self):
        return self.log.read_text(encoding="utf-8")

    @property
    def running(self):
        return self._process.exitcode is None

    async def exit_code(self, seconds=60):
        await eventually(lambda: not self.running, seconds)
        return self._process.exitcode

    async def terminate(self):
        self._process.terminate()
        return await self.exit_code()

    async def kill(self):
        self._process.kill()
        return await self.exit_code()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await asyncio.shield(self.kill())


def _run(args, environment, log, stdin, spare_bytes):
    from bot.cli import main
    from bot.telegram import app as bot_app
    from engine.storage import disk

    os.environ.clear()
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    bot_app.run = partial(bot_app.run, pace_seconds=_PACE_SECONDS)
    disk._CHECK_SECONDS = 0.1
    if spare_bytes:
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        cap = pages * resource.getpagesize() + spare_bytes
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    with open(stdin, encoding="utf-8") as sys.stdin:
        sys.argv = ["signaldesk", *args]
        main()
