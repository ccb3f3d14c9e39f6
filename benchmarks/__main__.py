"""Prints each figure of docs/contributing/performance.md beside its goal: python -m benchmarks [NAME…]"""

import argparse
import asyncio
import os
import platform

from benchmarks import crowd, latency, model_use, process, recording, stalls, verdict_speed, year_replay
from tests.steady.scratch import scratch_home

BENCHMARKS = {
    "latency": latency.post_to_fill,
    "status": recording.status,
    "tick": recording.tick,
    "quiet": model_use.quiet_day,
    "billing": model_use.busy_day,
    "replay": year_replay.year,
    "verdict": verdict_speed.verdict_and_tune,
    "posts": verdict_speed.many_posts,
    "start": process.start,
    "commands": process.commands,
    "memory": process.memory,
    "crowd": crowd.burst,
    "stalls": stalls.long_history,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; all by default")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()!r}. Choose from {', '.join(BENCHMARKS)}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    for name in names:
        print(name, flush=True)
        with scratch_home() as patch:
            print(*asyncio.run(BENCHMARKS[name](patch)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
