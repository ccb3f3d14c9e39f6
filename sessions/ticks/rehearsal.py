"""What an agent would do. The decider and the gate are the real ones, and nothing is traded or used up."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.errors import UserError
from feeds.channels import FeedHealth
from feeds.photos import prepare_photo
from feeds.posts import MAX_POST_CHARS, Channel, Post, marked_id
from sessions.agents.agent import Agent
from sessions.deciders import DeciderError
from sessions.ticks.inbox import Batch, ChannelView
from sessions.ticks.log import ToolCall
from sessions.ticks.tick import TickRun, decision
from sessions.views.status_posts import MODEL_ROOM

_PREVIEW_CHANNEL = Channel(marked_id(1), "Forwarded")


@dataclass(frozen=True, slots=True)
class Rehearsal:
    decision: str
    text: str
    calls: Sequence[ToolCall]


async def dry_run(agent: Agent) -> Rehearsal:
    """The tick that would run now."""
    batch = agent.inbox.batch(max_chars=MODEL_ROOM.new_post_chars)
    return await _rehearse(TickRun(agent, None, batch, agent.workspace.directives.pending(agent.name)), agent)


async def preview_post(agent: Agent, text: str, photos: Sequence[bytes] = ()) -> Rehearsal:
    """The tick that would run if a followed channel posted this now."""
    db = agent.workspace.db
    now = db.clock.now()
    post = Post(
        version_id=0,
        channel=_PREVIEW_CHANNEL,
        number=1,
        version=1,
        change="new",
        context=False,
        album=False,
        posted_at=now,
        seen_at=now,
        text=text[:MAX_POST_CHARS],
        images=tuple(db.put_blob(prepare_photo(photo)) for photo in photos),
        reply_to=None,
        repost_of=None,
    )
    view = ChannelView(post.channel.label, post.channel, FeedHealth(now, None), window=[post], new=[post])
    return await _rehearse(TickRun(agent, None, Batch([view]), ()), agent)


async def _rehearse(run: TickRun, agent: Agent) -> Rehearsal:
    if agent.definition.config.decider == "external":
        raise UserError(f"Only an MCP client decides for {agent.name}, so there is nothing to try here.")
    try:
        outcome = await run.decide()
    except DeciderError as error:
        raise UserError(str(error)) from error
    return Rehearsal(
        decision(run.toolbox.calls, agent.definition.config.quote), outcome.text, run.toolbox.calls
    )
