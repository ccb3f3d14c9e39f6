"""Which skips stand. Each version of a post is worked, so an edit of a traded post is recorded as one too."""

from collections import defaultdict
from collections.abc import Sequence

from engine.storage import Database, Event

_VERSIONS = (
    "SELECT own.id, other.id FROM post_versions AS own CROSS JOIN post_versions AS other "
    "USING (channel_id, number) WHERE own.id IN (SELECT value FROM json_each(?))"
)
_ACTED_ON = (
    "SELECT agent, version_id FROM tool_calls "
    "WHERE trade_id > '' AND version_id IN (SELECT value FROM json_each(?))"
)


def standing(db: Database, skips: Sequence[Event], agent: str | None = None) -> list[Event]:
    """Without those of posts on which, in any version, the agent opened, changed or closed a trade.

    `agent` is its name now, where all are its own.
    """
    skipped = defaultdict(list)  # by each version of the same post
    for own, other in db.rows(_VERSIONS, [one.data.get("version_id") for one in skips]):
        skipped[other].append(own)
    acted_on = {(name, own) for name, other in db.rows(_ACTED_ON, list(skipped)) for own in skipped[other]}
    return [one for one in skips if (agent or one.agent, one.data.get("version_id")) not in acted_on]


def latest_skips(db: Database, agent: str, limit: int) -> list[Event]:
    """Those that stand, newest first."""
    reach = limit
    while True:
        events = db.latest_events(agent, "skip", reach := reach * 2)
        if len(found := standing(db, events, agent)) >= limit or len(events) < reach:
            return found[:limit]
