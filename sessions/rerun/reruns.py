"""Picks an agent's stored ticks, prices their rerun, and runs it."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import fields, replace
from decimal import Decimal
from typing import Any

from engine.errors import UserError
from engine.money import ZERO
from engine.secrets import describe
from sessions.agents.config import Definition
from sessions.deciders import Briefing, Decider, DeciderError, Outcome
from sessions.deciders.pool import DeciderPool
from sessions.deciders.rules import RulesDecider
from sessions.models.prices import DEAREST, Usage
from sessions.models.providers import PROVIDERS, with_model
from sessions.rerun.changes import Changes
from sessions.rerun.past import PastSources
from sessions.rerun.past_tools import PastTools, commands
from sessions.rerun.results import Estimate, Replayed, Report, usd
from sessions.ticks.log import Tick
from sessions.ticks.tick import decision
from sessions.toolbox.calls import tools_of
from sessions.toolbox.market import MARKET_TOOLS
from sessions.toolbox.specs import CHANNEL_TOOLS, OPEN_AS_POSTED, UPDATE_POSITION, ToolSpec
from sessions.views.status_posts import estimated_tokens
from sessions.workspace import Workspace

MAX_TICKS = 500
# For a tick that no model has read: the tools' descriptions, one image, and a reply.
_TOOLS_TOKENS, _IMAGE_TOKENS, _REPLY_TOKENS = 1000, 1600, 500


class Reruns:
    def __init__(
        self, workspace: Workspace, deciders: DeciderPool, definition: Definition, changes: Changes
    ) -> None:
        changes.check()
        self._workspace = workspace
        self._db = workspace.db
        self._deciders = deciders
        self._definition = definition
        self._name = definition.name
        self._changes = changes

    def last(self, count: int) -> list[int]:
        """The agent's own newest finished ticks, oldest first."""
        if not 1 <= count <= MAX_TICKS:
            raise UserError(f"A rerun takes 1 to {MAX_TICKS} ticks.")
        own = "agent = ? AND state = 'done' AND origin != 'mcp'"
        sql = f"SELECT id FROM ticks WHERE {own} ORDER BY id DESC LIMIT ?"
        found = [row["id"] for row in reversed(self._db.rows(sql, self._name, count))]
        if not found:
            raise UserError(f"{self._name} has decided no tick of its own yet, so there is nothing to rerun.")
        return found

    def numbered(self, number: int, session: int | None = None) -> list[int]:
        if session is None:
            session = self._db.value("SELECT session FROM agents WHERE id = ?", self._name) or 1
        tick = self._workspace.ticks.find(self._name, session, number)
        if tick is None:
            raise UserError(
                f"Session {session} of {self._name} has no tick {number}. Its journal lists them."
            )
        return [tick.id]

    def estimate(self, tick_ids: Sequence[int]) -> Estimate:
        """Refuses what would use up the budget, since that also blocks the agent's real entries."""
        cost, price_known = ZERO, True
        for tick in map(self._tick, tick_ids):
            config = self._as_rerun(tick).config
            if config.uses_model:
                price = self._deciders.provider(config).price(config)
                cost += (price or DEAREST).cost(self._likely_usage(tick))
                price_known = price_known and price is not None
        spent = self._workspace.model_calls.spend_today(self._name)
        left = max(ZERO, self._definition.config.daily_model_budget - spent)
        if cost and cost >= left:
            raise UserError(
                f"This rerun would cost about {usd(cost)}, and {usd(left)} is left of today's model budget. "
                "Rerun fewer ticks, or raise daily_model_budget."
            )
        return Estimate(tuple(tick_ids), cost, left, price_known)

    async def run(self, tick_ids: Sequence[int]) -> Report:
        """One at a time, so that the budget binds and the agent's real ticks keep their rate limit."""
        return Report([await self.replay(tick_id) for tick_id in tick_ids])

    async def replay(self, tick_id: int) -> Replayed:
        await asyncio.sleep(0)  # a rules tick never waits, and stops must keep firing
        tick, workspace = self._tick(tick_id), self._workspace
        definition, request = self._as_rerun(tick), self._deciding_request(tick)
        if request:
            definition = definition.with_settings(effort=_effort(request))
        sources = PastSources.of(workspace, definition, tick)
        tools = PastTools(sources, tick, _as_offered(request["tools"]) if request else tools_of(definition))
        status = workspace.dumps.get(tick.dump_id or 0).document
        # With no tick id, its model calls count towards the day's spend and not towards the stored tick.
        briefing = Briefing(definition, None, self._prompt(tick), status, sources.batch, sources.directives)
        decider: Decider = (
            RulesDecider(sources.ledger) if definition.config.decider == "rules" else self._deciders
        )
        first_call = self._db.value("SELECT coalesce(max(id), 0) + 1 FROM model_calls")
        outcome, error = Outcome(), None
        try:
            outcome = await decider.decide(briefing, tools)
        except DeciderError as failure:
            error = describe(failure)
        result = Replayed(
            *(tick.session, tick.number, tick.started_at, tick.decision),
            after=None if error else decision(tools.calls, definition.config.quote),
            changed=not error and commands(tools.calls) != commands(tools.recorded),
            text=outcome.text,
            cost=self._charged_from(first_call),
            error=error,
        )
        self._db.record("rerun", self._name, tick_id=tick.id, model=definition.config.model, result=result)
        return result

    def _tick(self, tick_id: int) -> Tick:
        tick = self._workspace.ticks.get(tick_id)
        if tick.origin == "mcp":
            raise UserError(f"Tick {tick.number} was an MCP client's call, whose conversation is not stored.")
        if tick.state == "running" or tick.dump_id is None:
            raise UserError(f"Tick {tick.number} is still running, or failed before it had a status.")
        return tick

    def _as_rerun(self, tick: Tick) -> Definition:
        own, changes = self._definition.config, self._changes
        then = self._db.value("SELECT model FROM model_calls WHERE tick_id = ? ORDER BY id DESC", tick.id)
        by_fallback = own.fallback_model in [f"{provider.name}:{then}" for provider in PROVIDERS]
        model = changes.model or (own.fallback_model if by_fallback else then)
        if model is None and changes == Changes():
            return self._definition.with_settings(decider="rules")
        if model is None and not own.uses_model:
            raise UserError(
                "The rules decider reads no strategy and no standing rule. "
                f"To see what a model would do with it, add `--model {own.model}`."
            )
        config = with_model(self._deciders.providers, own, model or own.model)
        self._deciders.provider(config).require_key()
        return replace(self._definition, config=config)

    def _deciding_request(self, tick: Tick) -> Any:
        """The last, since the first may have gone to a model that was down."""
        call_id = self._db.value("SELECT max(id) FROM model_calls WHERE tick_id = ?", tick.id)
        return call_id and json.loads(self._workspace.model_calls.get(call_id).request)

    def _stored_prompt(self, tick: Tick) -> str:
        return self._db.blob(tick.system_prompt or "").decode()

    def _prompt(self, tick: Tick) -> str:
        return self._changes.prompt(self._stored_prompt(tick), self._definition, self._workspace.directives)

    def _likely_usage(self, tick: Tick) -> Usage:
        """What the tick used, with its prompt written to a cold cache."""
        prompt = estimated_tokens(self._prompt(tick))
        stored = self._workspace.model_calls.usage(tick.id)
        if stored and stored["output_tokens"]:
            used = Usage(**{field.name: stored[field.name] for field in fields(Usage)})
            return replace(used, cache_creation_input_tokens=used.cache_creation_input_tokens + prompt)
        status = self._workspace.dumps.get(tick.dump_id or 0).document
        read = prompt + _TOOLS_TOKENS + estimated_tokens(status.text) + _IMAGE_TOKENS * len(status.images)
        return Usage(0, _REPLY_TOKENS, cache_creation_input_tokens=read, cache_read_input_tokens=read)

    def _charged_from(self, first_call: int) -> Decimal:
        sql = "SELECT charge FROM model_calls WHERE id >= ? AND +agent = ? AND +tick_id IS NULL"
        return sum((Decimal(row["charge"]) for row in self._db.rows(sql, first_call, self._name)), ZERO)


def _effort(request: Any) -> Any:
    """From a request in any provider's form."""
    nested = request.get("output_config") or request.get("reasoning") or {}
    return nested.get("effort", request.get("reasoning_effort"))


def _as_offered(offered: list[dict[str, Any]]) -> list[ToolSpec]:
    """In the words that the model read then, from a request in any provider's form."""
    known = {spec.name: spec for spec in (*CHANNEL_TOOLS, UPDATE_POSITION, *MARKET_TOOLS)}
    specs = []
    for tool in (one.get("function", one) for one in offered):
        properties = (tool.get("input_schema") or tool["parameters"])["properties"]
        spec = OPEN_AS_POSTED if "entries" in properties else known[tool["name"]]
        specs.append(replace(spec, description=tool["description"], properties=properties))
    return specs
