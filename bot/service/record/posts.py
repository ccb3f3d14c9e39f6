"""The channels, and their posts with what became of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice

from bot.service.record import search
from bot.service.record.fates import Fate, Versions, fates
from bot.service.record.moment import NotFound, Record
from bot.service.refusals import reasons_for
from engine.errors import UserError
from engine.storage import kinds
from feeds.posts import Channel, Post, PostKey
from sessions.ticks.skips import latest_skips

PAGE = 30
# A call that was accepted and never filled was not traded.
_TRADED = (
    "(channel_id, number) IN (SELECT channel_id, number FROM post_versions WHERE id IN ("
    "SELECT version_id FROM tool_calls WHERE trade_id IN (SELECT id FROM executors WHERE opened_at NOT NULL) "
    "UNION SELECT json_extract(source, '$.version_id') FROM executors WHERE opened_at NOT NULL))"
)
# An album has a version for each of its pictures, as `Post.edited` knows too.
_EDITED = "change = 'edited' AND NOT (album AND version <= json_array_length(images))"
_KINDS = {
    "traded": _TRADED,
    "not traded": f"NOT {_TRADED}",
    "edited": _EDITED,
    "deleted": "change = 'deleted'",
    "with a picture": "images != '[]'",
}
POST_KINDS = list(_KINDS)


@dataclass(frozen=True, slots=True)
class PostFilter:
    channel_id: int | None = None
    text: str = ""  # in any version
    kind: str = ""  # one of POST_KINDS
    until: date | None = None


@dataclass(frozen=True, slots=True)
class Told:
    """A post, whole."""

    versions: Versions
    fates: list[Fate]

    @property
    def post(self) -> Post:
        return self.versions[-1]

    @property
    def history(self) -> list[Post]:
        """As it first read in full, and then each change. A picture that came late is no change."""
        kept: list[Post] = []
        for post in self.versions:
            if kept and post.change != "deleted" and _only_completes(post, kept[-1]):
                kept.pop()
            kept.append(post)
        return kept

    @property
    def edited(self) -> bool:
        return sum(post.change != "deleted" for post in self.history) > 1


@dataclass(frozen=True, slots=True)
class ChannelSummary:
    channel: Channel
    posts: int
    last_post_at: datetime | None
    trades: int
    followers: list[str]


def channel_summaries(record: Record) -> list[ChannelSummary]:
    """The one that posted last comes first."""
    found = [channel_summary(record, channel.id) for channel in known_channels(record)]
    return sorted(found, key=lambda one: -one.last_post_at.timestamp() if one.last_post_at else 0)


def channel_summary(record: Record, channel_id: int) -> ChannelSummary:
    db, channel = record.db, _channel(record, channel_id)
    last = db.value("SELECT max(posted_at) FROM post_versions WHERE channel_id = ?", channel_id)
    followers = db.rows(
        "SELECT DISTINCT agent FROM follows JOIN channel_references USING (reference) "
        "WHERE channel_id = ? ORDER BY agent",
        channel_id,
    )
    return ChannelSummary(
        channel,
        posts=db.value("SELECT count(*) FROM post_versions WHERE channel_id = ? AND version = 1", channel_id),
        last_post_at=last and datetime.fromisoformat(last),
        trades=db.value(
            "SELECT count(*) FROM executors WHERE source_key GLOB ? AND opened_at NOT NULL",
            f"post:{channel_id}/*",
        ),
        followers=[row["agent"] for row in followers],
    )


def find_posts(record: Record, wanted: PostFilter, before: int | None) -> tuple[list[Told], int | None]:
    """Newest first, with the `before` of the next page."""
    keys = list(islice(matching_posts(record, wanted, before), PAGE + 1))
    found = told(record, keys[:PAGE])
    return found, found[-1].post.version_id if len(keys) > PAGE else None


def matching_posts(record: Record, wanted: PostFilter, before: int | None = None) -> Iterator[PostKey]:
    """`before` is the id of any version of the last post shown."""
    if wanted.kind and wanted.kind not in _KINDS:
        raise UserError(f"Show all posts, or those that are {', '.join(_KINDS)}.")
    sifted, values = search.sieve(search.as_seen("text"), wanted.text)
    last = record.db.row("SELECT posted_at, channel_id, number FROM post_versions WHERE id = ?", before)
    _, end = search.between(None, wanted.until)
    within = "? IS NULL" if wanted.channel_id is None else "channel_id = ?"
    rows = record.db.execute(
        f"SELECT channel_id, number, text FROM post_versions WHERE {within} "
        f"AND posted_at <= ? AND (posted_at, channel_id, number) < (?, ?, ?) AND {sifted} "
        f"AND {_KINDS.get(wanted.kind, 1)} ORDER BY posted_at DESC, channel_id DESC, number DESC",
        *(wanted.channel_id, min(end, last["posted_at"] if last else end), *(last or ("~", 0, 0)), *values),
    )
    previous = None
    for channel_id, number, text in rows:
        if (channel_id, number) != previous and (not wanted.text or search.pattern(wanted.text).search(text)):
            yield (previous := (channel_id, number))


def one_post(record: Record, channel_id: int, number: int) -> Told:
    """Any message of an album names its post."""
    post = record.posts.get(_channel(record, channel_id).id, number)
    if post is None:
        raise NotFound("There is no such post in the record.")
    return told(record, [post.key])[0]


def neighbours(record: Record, post: Post) -> tuple[int | None, int | None]:
    sql = "SELECT {}(number) FROM post_versions WHERE channel_id = ? AND number {} ?"
    return record.db.value(sql.format("max", "<"), *post.key), record.db.value(
        sql.format("min", ">"), *post.key
    )


def posts_of_versions(record: Record, version_ids: Iterable[int]) -> list[Post]:
    return [record.posts.version(version_id) for version_id in version_ids if version_id]


def latest_skipped(record: Record, agent: str, limit: int) -> list[tuple[Post, str]]:
    """Each post once, with the reason that the agent gave while it still stood."""
    found: dict[PostKey, tuple[Post, str]] = {}
    for event in latest_skips(record.db, agent, 3 * limit):
        skip = event.facts(kinds.Skip)
        post = record.posts.version(skip.version_id)
        if post.key not in found or found[post.key][0].change == "deleted":
            found[post.key] = post, " ".join(reasons_for(skip))
    return list(found.values())[:limit]


def known_channels(record: Record) -> list[Channel]:
    return record.posts.channels.known()


def told(record: Record, keys: Sequence[PostKey]) -> list[Told]:
    posts = [record.posts.versions(*key) for key in keys]
    found = fates(record, posts)
    return [Told(versions, found[versions[0].key]) for versions in posts]


def _channel(record: Record, channel_id: int) -> Channel:
    try:
        return record.posts.channels.get(channel_id)
    except KeyError:
        raise NotFound("There is no such channel.") from None


def _only_completes(post: Post, earlier: Post) -> bool:
    has_more = len(post.images) > len(earlier.images) and set(earlier.images) <= set(post.images)
    return not post.edited or (post.text == earlier.text and has_more)
