"""Gives each agent its decider, and its fallback while that is down."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from engine.clock import steady
from engine.secrets import describe
from engine.storage import kinds
from sessions.agents.config import AgentConfig
from sessions.deciders import Briefing, Outcome, Tools
from sessions.deciders.model import ModelDecider, ModelDown
from sessions.deciders.rules import RulesDecider
from sessions.models.providers import CLAUDE, fallback_of
from sessions.ticks.log import COMMAND_TOOLS

NO_MODEL_KEY = CLAUDE.no_key
_REST = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class _Outage:
    config: AgentConfig  # an edit may have mended it
    reason: str
    until: datetime  # in steady time. Till then the fallback is asked first


class DeciderPool(ModelDecider):
    """Hands each briefing to the rules, or to the model that its agent.md names."""

    @cached_property
    def _outages(self) -> dict[str, _Outage]:
        return {}

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        name, config = briefing.definition.name, briefing.definition.config
        fallback = fallback_of(self.providers, config) if config.uses_model else None
        if fallback is None:
            return await self._decide_as(config, briefing, tools)
        outage = self._outages.get(name)
        is_resting = outage and outage.config == config and steady(self._workspace.db.clock) < outage.until
        first, second = (fallback, config) if is_resting else (config, fallback)
        try:
            return await self._attempt(first, briefing, tools)
        except ModelDown as failure:
            if self._has_ordered(briefing):
                raise  # the tick's retry goes to the other model, and repeats no order
            try:
                return await self._attempt(second, briefing, tools)
            except ModelDown as also:
                said = f"{first.model}: {failure} · {second.model}: {also}"
                raise ModelDown(said, billed=failure.billed or also.billed) from also

    async def _attempt(self, config: AgentConfig, briefing: Briefing, tools: Tools) -> Outcome:
        name, own, db = briefing.definition.name, briefing.definition.config, self._workspace.db
        try:
            outcome = await self._decide_as(config, briefing, tools)
        except ModelDown as failure:
            if config is own:
                # One that fails at once, and for nothing, is worth trying in every tick.
                rest = _REST if failure.billed or self._has_ordered(briefing) else timedelta()
                self._outages[name] = _Outage(own, describe(failure), steady(db.clock) + rest)
            elif outage := self._outages.get(name):
                self._outages[name] = replace(outage, until=steady(db.clock))
            raise
        key, is_down = f"on_fallback:{name}", config is not own
        if not is_down:
            self._outages.pop(name, None)
        if is_down != db.recall(key, False):
            with db.transaction():
                db.remember(key, is_down)
                if is_down:
                    reason = (
                        f"{own.model} is down, so {own.fallback_model} decides. {self._outages[name].reason}"
                    )
                    db.announce(kinds.Trouble("model_down", reason), name)
                else:
                    db.announce(kinds.Happened("model_back"), name)
        return outcome

    async def _decide_as(self, config: AgentConfig, briefing: Briefing, tools: Tools) -> Outcome:
        if config is not briefing.definition.config:
            briefing = replace(briefing, definition=replace(briefing.definition, config=config))
        if config.decider == "rules":
            return await RulesDecider(self._workspace.engine.ledger).decide(briefing, tools)
        return await super().decide(briefing, tools)

    def _has_ordered(self, briefing: Briefing) -> bool:
        calls = self._workspace.ticks.calls(briefing.tick_id) if briefing.tick_id else ()
        return any(call.tool in COMMAND_TOOLS for call in calls)

    async def claude(self) -> Self:
        await self.client(self.providers[CLAUDE.name])
        return self
