"""Reports how one source's reading goes, and records each outage once, also across restarts."""

import logging
import sqlite3
from datetime import datetime, timedelta

from engine.clock import steady
from engine.storage import Database, kinds
from feeds.channels import Channels
from feeds.errors import FeedError, NeedsOwner

log = logging.getLogger(__name__)
BLIP = timedelta(seconds=60)
# One record for all sources, since any of them can end a channel's outage.
_MEMORY_KEY = "account_outages"


class ChannelOutages:
    """A reference of None stands for the whole source."""

    def __init__(self, db: Database, channels: Channels, source: str, delay_seconds: float = 0) -> None:
        self._db = db
        self._channels = channels
        self._source = source
        self._delay_seconds = delay_seconds
        self._failing_since: dict[str | None, datetime] = {}

    def channel_read(self, reference: str, error: Exception | None) -> None:
        if error is None:
            self._channels.report(reference, self._source, delay_seconds=self._delay_seconds)
            self._recovered(reference)
            return
        problem = problem_text(error)
        self._channels.report(reference, self._source, problem)
        # A channel that another source still hears is not down.
        if self._channels.health(reference).stale:
            self._failed(reference, problem, needs_owner=isinstance(error, NeedsOwner))

    def taken_over(self, reference: str) -> None:
        if self._channels.health(reference).source and reference in self._failing_since:
            self._recovered(reference)

    def _announced(self) -> dict[str | None, bool]:
        """What is down, and whether it takes the owner to mend it."""
        return dict(self._db.recall(_MEMORY_KEY, []))

    def _failed(self, reference: str | None, problem: str, needs_owner: bool) -> None:
        now, announced = steady(self._db.clock), self._announced()
        if reference not in self._failing_since:
            log.warning("%s cannot be read: %s", reference or "Telegram", problem)
        since = self._failing_since.setdefault(reference, now)
        if reference in announced:
            due = needs_owner and not announced[reference]
        else:
            due = needs_owner or now - since >= BLIP
        if due:
            change = kinds.FeedChanged("feed_down", reference, problem)
            self._record({**announced, reference: needs_owner}, change)

    def _recovered(self, reference: str | None) -> None:
        self._failing_since.pop(reference, None)
        if (announced := self._announced()).pop(reference, None) is not None:
            self._record(announced, kinds.FeedChanged("feed_up", reference))

    def _record(self, announced: dict[str | None, bool], change: kinds.FeedChanged) -> None:
        try:
            with self._db.transaction():
                self._db.remember(_MEMORY_KEY, list(announced.items()))
                self._db.announce(change)
        except sqlite3.Error:
            log.exception("%s was not recorded; the next report tries again", change.kind)


def problem_text(error: Exception) -> str:
    if isinstance(error, FeedError):
        return str(error)
    log.error("Reading Telegram failed", exc_info=error)
    return f"Reading failed with {type(error).__name__}. The log has the details."
