"""The four JSON Lines streams: views of the event log in which each event appears once."""

import re
from contextlib import ExitStack
from pathlib import Path

from engine.storage import Database, Event, to_json

_STREAMS = {"trade_closed": "performance", "max_drawdown": "max_drawdown", "highest_profit": "highest_profit"}
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_NAMES = ("live", *_STREAMS.values())


class Reports:
    """The last event and the streams' lengths are stored together, so a crash repeats or loses no line."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        self._folder = folder

    def flush(self, limit: int | None = None) -> bool:
        """Writes the new events, or the first `limit` of them. True when more wait."""
        self._folder.mkdir(parents=True, exist_ok=True)
        seq, lengths = self._db.recall("reports", [0, {}])
        with ExitStack() as stack:
            files = {
                name: stack.enter_context((self._folder / f"{name}.jsonl").open("ab")) for name in _NAMES
            }
            if any(file.tell() < lengths.get(name, 0) for name, file in files.items()):
                seq, lengths = 0, {}  # one was removed or cut short, so they are written anew
            for name, file in files.items():
                if file.tell() != lengths.setdefault(name, 0):
                    file.truncate(lengths[name])  # lines from just before a crash are written again
            written = seq
            while events := self._db.events_after(written, limit or 1000):
                for event in events:
                    for name in filter(None, ("live", _STREAMS.get(event.kind))):
                        lengths[name] += files[name].write(_line(event, name).encode())
                written = events[-1].seq
                if limit:
                    break
        if written != seq:
            self._db.remember("reports", [written, lengths])
        return bool(written < self._db.head()[0])


def _line(event: Event, stream: str) -> str:
    envelope = {"seq": event.seq, "timestamp": event.at, "event": event.kind, "agent": event.agent}
    body = event.data["trade"] if stream == "performance" else event.data
    # Readers that split on every Unicode line break must still see one line.
    line = to_json({**body, **envelope, "hash": event.hash})
    return _LINE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"
