"""A home's verdicts, comparisons and tunings, and where their calls lead in its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from bot.service.record.moment import NotFound, Record
from engine.errors import UserError
from engine.home import Home
from engine.symbols import same_coin
from engine.trading.executors import Executor
from feeds.posts import Post
from sessions.choosing.results import Comparison, Tuning
from sessions.choosing.store import COMPARISONS, TUNINGS
from sessions.toolbox.sources import source_key
from sessions.verdict.results import CallResult, Verdict
from sessions.verdict.store import VERDICTS, Shelf, time_in

_CENT = Decimal("0.01")
_SHELVES: dict[str, Shelf[Any]] = {shelf.noun: shelf for shelf in (VERDICTS, COMPARISONS, TUNINGS)}


@dataclass(frozen=True, slots=True)
class Stored:
    id: str
    kind: str  # verdict, comparison or tuning
    made_at: datetime | None
    result: Verdict | Comparison | Tuning


@dataclass(frozen=True, slots=True)
class Traced:
    """A verdict's call, with what this record holds of it. A replay may have been kept elsewhere."""

    call: CallResult
    post: Post | None
    trade: Executor | None  # the agent's own

    @property
    def is_as_listed(self) -> bool:
        """The agent has one way of following, which need not be the one that the call's result is from."""
        listed = self.call.pnl
        return bool(
            self.trade
            and listed is not None
            and (self.trade.active or abs(self.trade.pnl() - listed) < _CENT)
        )


def study_ids(home: Home) -> dict[str, str]:
    """Each one's kind by its id, newest first."""
    return dict(
        sorted(((one, kind) for kind, shelf in _SHELVES.items() for one in shelf.ids(home)), reverse=True)
    )


def stored_study(record: Record, study_id: str, kind: str | None = None) -> Stored:
    home = record.viewed_home
    found = study_ids(home).get(study_id)
    if found is None or kind not in (None, found):
        raise NotFound(f"There is no such {kind or 'result'}.")
    return Stored(study_id, found, time_in(study_id), _SHELVES[found].load(home, study_id))


def outlines(record: Record, kinds: Mapping[str, str]) -> tuple[list[Stored], list[str]]:
    """These results without their calls and curves, and what is wrong with those that cannot be read."""
    home, found, problems = record.viewed_home, [], []
    for study_id, kind in kinds.items():
        try:
            changed_at = _SHELVES[kind].path(home, study_id).stat().st_mtime_ns
            found.append(_outline(home.root, kind, study_id, changed_at))
        except (UserError, OSError) as error:
            problems.append(str(error))
    return found, problems


@lru_cache(maxsize=256)  # a verdict's file can be a megabyte
def _outline(root: Path, kind: str, study_id: str, changed_at: int) -> Stored:
    result = _SHELVES[kind].load(Home(root), study_id)
    if isinstance(result, Verdict):
        books = {name: replace(book, curve=[]) for name, book in result.books.items()}
        result = replace(result, calls=[], books=books)
    return Stored(study_id, kind, time_in(study_id), result)


def traced(record: Record, calls: Sequence[CallResult]) -> list[Traced]:
    channels = record.posts.channels.known()
    found = []
    for call in calls:
        posts = (
            record.posts.get(one.id, call.post_id) for one in channels if one.link(call.post_id) == call.link
        )
        post = next((one for one in posts if one and one.posted_at == call.posted_at), None)
        trade = record.ledger.find(call.trade_id) if post and call.trade_id else None
        # Another record's trades have the same ids.
        is_its = (
            post
            and trade
            and trade.source
            and same_coin(trade.symbol, call.symbol)
            and trade.source.key == source_key(post)
        )
        found.append(Traced(call, post, trade if is_its else None))
    return found
