"""Everything that a desk holds, read through its own stores, as plain JSON."""

import hashlib
import json
from dataclasses import replace

from bot.service.chat.outbox import Outbox
from engine.storage import to_json
from tests.rigs import CHANNEL


def contents(desk):
    """It empties the outbox, since only the next unsent notice can be read."""
    posts = desk.workspace.posts
    versions = [posts.version(number) for number in range(1, posts.newest_version_id() + 1)]
    found = {
        "agents": {name: _agent(desk, agent) for name, agent in desk.roster.agents.items()},
        "problems": list(desk.roster.problems),
        "trades": [_trade(trade) for trade in desk.engine.ledger.everything()],
        "channel": posts.channels.find(CHANNEL.label),
        "post_versions": versions,
        "images": [_digest(desk.db.blob(image)) for post in versions for image in post.images],
        "unsent_notices": list(_sent(Outbox(desk.db))),
    }
    return json.loads(to_json(found))


def differences(recorded, found, place="home"):
    """A later version may add fields, but not change or drop one."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            yield from differences(value, found.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, pair in enumerate(zip(recorded, found, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif recorded != found:
        yield f"{place} was {recorded!r} and is {found!r}"


def _agent(desk, agent):
    workspace, name = desk.workspace, agent.name
    sessions = workspace.sessions.of(name)
    return {
        "state": agent.state,
        "session": agent.session,
        "settings": agent.definition.config.model_dump(),
        "strategy": agent.definition.strategy,
        "sessions": [{"session": one, "realised": workspace.sessions.realised(one)} for one in sessions],
        "ticks": [_tick(workspace, tick) for tick in workspace.ticks.latest(name, -1)],
        "unread_posts": [post.version_id for post in agent.inbox.unread_versions()],
        "directives": workspace.directives.recent(name, -1),
        "learnings": workspace.learnings(name).all(),
        "blocks": sorted(desk.risk(name).blocks, key=str),
    }


def _tick(workspace, tick):
    return {
        "tick": tick,
        "status": _digest(workspace.dumps.get(tick.dump_id).document.text.encode()),
        "system_prompt": _digest(workspace.db.blob(tick.system_prompt)),
        "tool_calls": workspace.ticks.calls(tick.id),
        "model_calls": [
            replace(call, request=_digest(call.request), response=_digest(call.response))
            for call in workspace.model_calls.of_tick(tick.id)
        ],
    }


def _trade(trade):
    return {"executor": replace(trade, terms=trade.terms.model_dump()), "public": trade.as_trade()}


def _sent(outbox):
    for chat in outbox.waiting():
        while notice := outbox.next_for(chat):
            yield notice
            outbox.mark_sent(notice, notice.id)


def _digest(content):
    return hashlib.sha256(content).hexdigest()
