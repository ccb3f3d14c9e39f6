"""Which skips stand. Each version of a post is worked, so an edit of a traded post is recorded as one too."""

from collections.abc import Sequence

from engine.storage import Database, Event

# The versions of every post on which the agent opened, changed or closed a trade.
_ACTED_ON = (
    "SELECT other.id FROM tool_calls CROSS JOIN post_versions AS own ON own.id = version_id "
    "CROSS JOIN post_versions AS other USING (channel_id, number) WHERE trade_id > '' AND +agent = ?"
)


def standing(db: Database, skips: Sequence[Event], agent: str | None = None) -> list[Event]:
    """Without those of posts that the agent acted on. `agent` is its name now, where all are its own."""
    names = {agent or one.agent for one in skips}
    acted_on = {(name, row["id"]) for name in names for row in db.rows(_ACTED_ON, name)}
    return [one for one in skips if (agent or one.agent, one.data.get("version_id")) not in acted_on]


def latest_skips(db: Database, agent: str, limit: int) -> list[Event]:
    """Those that stand, newest first."""
    reach = limit
    while True:
        events = db.latest_events(agent, "skip", reach := reach * 2)
        if len(found := standing(db, events, agent)) >= limit or len(events) < reach:
            return found[:limit]
