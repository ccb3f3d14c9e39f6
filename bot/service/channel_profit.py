"""Profit by the channel whose post led to it. A mode's rows add up to its book."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from bot.service.profit import MODEL_CALLS_OF_MODE, ModeProfit
from engine.storage import Database
from engine.trading.terms import MODES, Mode
from engine.views.currencies import currency_of
from feeds.channels import Channels
from feeds.posts import Channel


@dataclass(frozen=True, slots=True)
class ChannelBook:
    book: ModeProfit
    delays: list[timedelta] = field(default_factory=list)  # from each post to its fill


@dataclass(frozen=True, slots=True)
class ChannelRow:
    channel: Channel | None
    profit: ChannelBook
    edited: int = 0
    deleted: int = 0


def channel_rows(db: Database) -> list[ChannelRow]:
    return [
        ChannelRow(Channels(db).get(key), book, *edits_and_deletions(db, key))
        if key
        else ChannelRow(None, book)
        for mode in MODES
        for key, book in channel_books(db, mode).items()
    ]


def channel_books(db: Database, mode: Mode) -> dict[int | None, ChannelBook]:
    """By channel id, best first. None holds what no post led to, such as directives and heartbeats."""
    currency = currency_of(db, mode)
    found: dict[int | None, ChannelBook] = defaultdict(
        lambda: ChannelBook(ModeProfit(mode, [], [], currency))
    )
    trades = db.rows(
        "SELECT source, opened_at, closed_at, pnl FROM executors WHERE mode = ? AND pnl NOT NULL ORDER BY 3",
        mode,
    )
    for stored, opened_at, closed_at, pnl in trades:
        source = json.loads(stored or "{}")
        row = found[source.get("channel_id")]
        row.book.results.append((datetime.fromisoformat(closed_at), Decimal(pnl)))
        if source.get("posted_at"):
            row.delays.append(datetime.fromisoformat(opened_at) - datetime.fromisoformat(source["posted_at"]))
    read = (
        "SELECT json_group_array(version.channel_id) FROM json_each(ticks.facts, '$.new_posts') AS new "
        "JOIN post_versions AS version ON version.id = new.value"
    )
    calls = db.rows(f"SELECT calls.at, calls.charge, ({read}) {MODEL_CALLS_OF_MODE}", mode, "")
    for at, charge, channels in calls:
        # A call's cost is shared among the new posts that it read.
        sharers = json.loads(channels) or [None]
        for channel_id in sharers:
            share = Decimal(charge) / len(sharers)
            found[channel_id].book.model_charges.append((datetime.fromisoformat(at), share))
    return dict(sorted(found.items(), key=lambda item: (item[0] is None, -item[1].book.net)))


def edits_and_deletions(db: Database, channel_id: int) -> tuple[int, int]:
    """How many posts had their words changed, and how many were deleted and not posted again."""
    edited = db.value(
        "SELECT count(*) FROM (SELECT 1 FROM post_versions WHERE channel_id = ? AND change != 'deleted' "
        "AND text != '' GROUP BY number HAVING count(DISTINCT text) > 1)",
        channel_id,
    )
    deleted = db.value(
        "SELECT count(*) FROM (SELECT 1 FROM post_versions WHERE channel_id = ? AND latest "
        "GROUP BY coalesce(repost_of, number) HAVING min(change = 'deleted'))",
        channel_id,
    )
    return edited, deleted
