"""Known channels: their names, their poll cursors and whether they can be heard."""

from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from functools import lru_cache

from engine.clock import steady
from engine.storage import Database
from feeds.posts import Channel

# A source that polls or long-polls reports far more often than this.
STALE_AFTER_SECONDS = 120
ACCOUNT, BOT = "account", "bot"
_CHANNELS = "SELECT id, title, username, protected, is_group, is_forum FROM channels"


@dataclass(frozen=True, slots=True)
class FeedHealth:
    checked_at: datetime | None
    problem: str | None
    source: str | None = None  # the fastest that reads it now
    delay_seconds: float = 0  # how long a post can wait for that source to look

    @property
    def stale(self) -> bool:
        return self.problem is not None


class Channels:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._reports: dict[str, dict[str, FeedHealth]] = {}
        self._read_at: dict[tuple[str, str], datetime] = {}  # in steady time
        self._barred: set[tuple[str, str]] = set()

    def save(self, channel: Channel, reference: str | None = None) -> None:
        """Stores the channel, and pins `reference` and its own name to it unless they are pinned already."""
        names = {reference, str(channel.id), channel.label.lower()}
        unpinned = [name for name in names if name and self.find(name) is None]
        if not unpinned and self.find(str(channel.id)) == channel:
            return
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO channels (id, title, username, protected, is_group, is_forum) "
                "VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE "
                "SET title = ?2, username = ?3, protected = ?4, is_group = ?5, is_forum = ?6",
                *astuple(channel),
            )
            for name in unpinned:
                self._db.insert("channel_references", reference=name, channel_id=channel.id)

    def find(self, reference: str) -> Channel | None:
        pinned = "SELECT channel_id FROM channel_references WHERE reference = ?"
        row = self._db.row(f"{_CHANNELS} WHERE id = ({pinned})", reference)
        return None if row is None else _channel(*row)

    def get(self, channel_id: int) -> Channel:
        row = self._db.row(f"{_CHANNELS} WHERE id = ?", channel_id)
        if row is None:
            raise KeyError(channel_id)
        return _channel(*row)

    def references(self, channel_id: int) -> list[str]:
        sql = "SELECT reference FROM channel_references WHERE channel_id = ?"
        return [row["reference"] for row in self._db.rows(sql, channel_id)]

    def known(self) -> list[Channel]:
        return [self.get(row["id"]) for row in self._db.rows("SELECT id FROM channels ORDER BY title")]

    def cursor(self, channel_id: int) -> int | None:
        """The newest message that polling has passed; None until the first history is fetched."""
        cursor: int | None = self._db.value("SELECT cursor FROM channels WHERE id = ?", channel_id)
        return cursor

    def move_cursor(self, channel_id: int, number: int) -> None:
        self._db.update("channels", channel_id, cursor=number)

    def forget_cursors_except(self, followed: Collection[str]) -> None:
        """A channel that is followed again starts from history, not from months of backlog."""
        kept = [channel.id for reference in followed if (channel := self.find(reference))]
        self._db.execute(
            "UPDATE channels SET cursor = NULL "
            "WHERE cursor IS NOT NULL AND id NOT IN (SELECT value FROM json_each(?))",
            kept,
        )

    def report(
        self,
        reference: str,
        source: str,
        problem: str | None = None,
        *,
        barred: bool = False,
        delay_seconds: float = 0,
    ) -> None:
        """A source says that it has just read the channel, or why it could not.

        It is `barred` when it will not read it until the owner logs in or makes the bot an admin.
        """
        reports = self._reports.setdefault(reference, {})
        last_good = reports[source].checked_at if source in reports else None
        checked_at = last_good if problem else self._db.clock.now()
        reports[source] = FeedHealth(checked_at, problem, source, delay_seconds)
        (self._barred.add if barred else self._barred.discard)((reference, source))
        if not problem:
            self._read_at[reference, source] = steady(self._db.clock)

    def withdraw(self, reference: str, source: str) -> None:
        self._reports.get(reference, {}).pop(source, None)

    def is_barred(self, reference: str, source: str) -> bool:
        return (reference, source) in self._barred

    def health(self, reference: str) -> FeedHealth:
        """Healthy while any one source is."""
        reports = self._reports.get(reference, {}).values()
        newest = max((report.checked_at for report in reports if report.checked_at), default=None)
        now = steady(self._db.clock)
        for report in sorted(reports, key=lambda report: report.delay_seconds):
            read_at = self._read_at.get((reference, report.source or ""))
            recent = read_at and (now - read_at).total_seconds() <= STALE_AFTER_SECONDS
            if recent and not report.problem:
                return replace(report, checked_at=newest)
        problems = [report.problem for report in reports if report.problem]
        return FeedHealth(newest, "; ".join(problems) or ("no answer lately" if newest else "not read yet"))


@lru_cache(maxsize=256)
def _channel(channel_id: int, title: str, username: str | None, *flags: int) -> Channel:
    return Channel(channel_id, title, username, *map(bool, flags))
