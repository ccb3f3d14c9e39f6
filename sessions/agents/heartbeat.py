"""Whether a follower's heartbeat would show its model anything to act on."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal

from sessions.agents.config import Definition
from sessions.agents.directives import Directive
from sessions.prompts import bundled, system_prompt
from sessions.ticks.log import Tick
from sessions.workspace import Workspace

_NOTABLE_MOVE = Decimal("0.02")
# `agent new` copies the built-in strategy into agent.md. This is that of release 0.1.0.
_EARLIER_BUILT_IN = "40afcb94c629588c7da426785058c1084809e45cb1c4bc862f2754fe63f9720e"


def notable_move(definition: Definition, rules: Sequence[Directive]) -> Decimal:
    """The share by which a held coin must move. The owner's own words may hang on any price, or the hour."""
    strategy = definition.strategy
    is_built_in = strategy in ("", bundled("channel_follower")) or _digest(strategy) == _EARLIER_BUILT_IN
    return _NOTABLE_MOVE if is_built_in and not rules else Decimal(0)


def has_news(workspace: Workspace, definition: Definition, last: Tick | None) -> bool:
    """Since the status of its last tick: in its instructions, its trades or their prices."""
    rules = workspace.directives.standing(definition.name)
    if last is None or last.system_prompt != _digest(system_prompt(definition, rules)):
        return True
    engine, move = workspace.engine, notable_move(definition, rules)
    trades = engine.ledger.active(definition.name)
    then = {(one["id"], one["status"], len(one.get("fills", ()))) for one in last.facts["executors"]}
    if then != {(one.id, one.status, sum(len(order.fills) for order in one.orders)) for one in trades}:
        return True
    for trade in trades:
        shown = Decimal(str(last.facts["market_data"].get(trade.symbol, {}).get("price") or 0))
        if (price := engine.price(trade)) and abs(price - shown) > move * shown:
            return True
    return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
