"""Tool calls from an MCP client. Each is a tick of the agent's current session."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from feeds.posts import WINDOW
from sessions.agents.agent import Agent
from sessions.agents.directives import Directive
from sessions.deciders import Outcome
from sessions.prompts import system_prompt
from sessions.ticks.inbox import Batch, ChannelView
from sessions.ticks.log import Tick
from sessions.ticks.tick import TickRun
from sessions.toolbox.calls import ToolResult
from sessions.views.status import StatusWriter
from sessions.views.status_posts import MCP_ROOM, estimated_tokens

# Two clients that read at once must not both be handed a directive.
_reading: WeakKeyDictionary[Agent, asyncio.Lock] = WeakKeyDictionary()


async def call_from_outside(agent: Agent, name: str, args: object) -> ToolResult:
    if name == "get_status" and args == {}:
        async with _reading.setdefault(agent, asyncio.Lock()):
            return await _read_status(agent)
    return await _command(agent, name, args)


async def _read_status(agent: Agent) -> ToolResult:
    workspace = agent.workspace
    # Directives and unread posts are kept for whoever decides, and wait while the agent is stopped.
    decides = agent.definition.config.decider == "external" and agent.state != "stopped"
    waiting = workspace.directives.pending(agent.name) if decides else []
    directives = _first_that_fit(waiting)
    batch = _oldest_unread(agent, directives) if decides else _latest(agent)
    tick = agent.begin_tick("mcp")
    run = TickRun(agent, tick, batch, directives, MCP_ROOM)
    with run.recording_failure():
        prompt = system_prompt(agent.definition, workspace.directives.standing(agent.name))
        notice = _notice(agent, len(waiting) - len(directives))
        document = (await run.dump(directives, prompt, notice)).document
        workspace.db.remember(_last_status_key(agent), tick.id)
    run.finish(Outcome(), uses_input=decides)
    return ToolResult(document)


async def _command(agent: Agent, name: str, args: object) -> ToolResult:
    last_status = agent.workspace.db.recall(_last_status_key(agent))
    seen = agent.workspace.ticks.get(last_status) if last_status else None
    batch = _latest(agent)
    tick = agent.begin_tick("mcp")
    run = TickRun(agent, tick, batch, _still_in_force(agent, seen, tick), MCP_ROOM)
    with run.recording_failure():
        run.note_what_was_seen(seen)
        result = await run.toolbox.call(name, args)
    run.finish(Outcome(), uses_input=False)
    return result


def _last_status_key(agent: Agent) -> str:
    return f"last_outside_status:{agent.name}"


def _still_in_force(agent: Agent, seen: Tick | None, tick: Tick) -> list[Directive]:
    """The last status's directives back entries for as long as a post would, within their session."""
    age = agent.definition.config.max_signal_age
    if seen is None or seen.session != tick.session or tick.started_at - seen.started_at > age:
        return []
    return [agent.workspace.directives.get(number) for number in seen.facts["directives"]]


def _first_that_fit(directives: Sequence[Directive]) -> Sequence[Directive]:
    """A directive is never cut, so those that do not fit wait for the next status."""
    tokens = 0
    for count, directive in enumerate(directives):
        tokens += estimated_tokens(directive.text)
        if count and tokens > MCP_ROOM.tokens // 4:
            return directives[:count]
    return directives


def _fits(agent: Agent, batch: Batch, directives: Sequence[Directive]) -> bool:
    """A status shows every new post, whatever its room, so very many short ones can overflow it."""
    if len(batch.new_posts) <= WINDOW:
        return True
    writer = StatusWriter(agent.workspace, agent.definition, agent.session, agent.state)
    status = writer.compose(batch, directives, MCP_ROOM)
    return estimated_tokens(status.document.text) <= MCP_ROOM.tokens


def _oldest_unread(agent: Agent, directives: Sequence[Directive]) -> Batch:
    max_chars = MCP_ROOM.new_post_chars
    while max_chars:
        batch = agent.inbox.batch(max_chars=max_chars)
        if _fits(agent, batch, directives):
            return batch
        max_chars //= 4
    return agent.inbox.batch(max_chars=-1)  # one post a channel


def _latest(agent: Agent) -> Batch:
    """A client that works no backlog off would otherwise see its oldest posts for ever."""
    unread = agent.inbox.batch(max_chars=MCP_ROOM.new_post_chars)
    batch = Batch([_at_newest(agent, view) if view.backlog else view for view in unread.views])
    return batch if _fits(agent, batch, ()) else Batch([_at_newest(agent, view) for view in batch.views])


def _at_newest(agent: Agent, view: ChannelView) -> ChannelView:
    posts = agent.inbox.posts
    window = posts.window(view.channel.id) if view.channel else []
    parents = {post.number: parent for post in window if (parent := posts.parent(post))}
    return replace(view, window=window, new=(), parents=parents, read_up_to=None, backlog=False)


def _notice(agent: Agent, directives_left: int) -> str:
    if agent.state == "stopped":
        resume = f"`signaldesk agent start {agent.name}`"
        return f"{agent.name} is stopped: positions can be closed, and none opened until {resume}."
    if directives_left:
        return f"Left out for length: {directives_left} more directives. Call get_status again for them."
    return ""
