"""Reports how reading goes, and records each outage once, also across restarts."""

import logging
import sqlite3
from collections.abc import Collection
from datetime import datetime, timedelta

from engine.clock import steady
from engine.storage import Database, kinds
from feeds.account.link import LoggedOut, Unreadable
from feeds.channels import Channels
from feeds.errors import FeedError

log = logging.getLogger(__name__)
BLIP = timedelta(seconds=60)
_SOURCE = "account"
_MEMORY_KEY = "account_outages"


class Outages:
    """A reference of None stands for the whole account."""

    def __init__(self, db: Database, channels: Channels) -> None:
        self._db = db
        self._channels = channels
        self.account_problem: str | None = "It has not connected yet."
        self._failing_since: dict[str | None, datetime] = {}
        # What is down, and whether it takes the owner to mend it.
        self._announced: dict[str | None, bool] = dict(db.recall(_MEMORY_KEY, []))

    def channel_read(self, reference: str, error: Exception | None) -> None:
        if error is None:
            self._channels.report(reference, _SOURCE)
            self._recovered(reference)
            return
        problem = _problem(error)
        self._channels.report(reference, _SOURCE, problem)
        # A lost login is the account's outage, and a channel that the bot still hears is not down.
        if not isinstance(error, LoggedOut) and self._channels.health(reference).stale:
            self._failed(reference, problem, needs_owner=isinstance(error, Unreadable))

    def account_up(self) -> None:
        self.account_problem = None
        self._recovered(None)

    def account_down(self, references: Collection[str], error: Exception) -> None:
        problem = self.account_problem = _problem(error)
        for reference in references:
            self._channels.report(reference, _SOURCE, problem)
            self._failing_since.pop(reference, None)
        self._failed(None, problem, needs_owner=isinstance(error, LoggedOut))

    def _failed(self, reference: str | None, problem: str, needs_owner: bool) -> None:
        now = steady(self._db.clock)
        if reference not in self._failing_since:
            log.warning("%s cannot be read: %s", reference or "Telegram", problem)
        since = self._failing_since.setdefault(reference, now)
        if reference in self._announced:
            due = needs_owner and not self._announced[reference]
        else:
            due = needs_owner or now - since >= BLIP
        if due:
            self._record(
                {**self._announced, reference: needs_owner},
                kinds.FeedChanged("feed_down", reference, problem),
            )

    def _recovered(self, reference: str | None) -> None:
        self._failing_since.pop(reference, None)
        if reference in self._announced:
            others = {key: value for key, value in self._announced.items() if key != reference}
            self._record(others, kinds.FeedChanged("feed_up", reference))

    def _record(self, announced: dict[str | None, bool], change: kinds.FeedChanged) -> None:
        try:
            with self._db.transaction():
                self._db.remember(_MEMORY_KEY, list(announced.items()))
                self._db.announce(change)
        except sqlite3.Error:
            log.exception("%s was not recorded; the next report tries again", change.kind)
        else:
            self._announced = announced


def _problem(error: Exception) -> str:
    if isinstance(error, FeedError):
        return str(error)
    log.error("Reading Telegram failed", exc_info=error)
    return f"Reading failed with {type(error).__name__}. The log has the details."
