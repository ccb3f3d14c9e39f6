"""Gives each agent its decider."""

from typing import Self

from sessions.deciders import Briefing, Outcome, Tools
from sessions.deciders.model import ModelDecider
from sessions.deciders.rules import RulesDecider
from sessions.models.providers import CLAUDE

NO_MODEL_KEY = CLAUDE.no_key


class DeciderPool(ModelDecider):
    """Hands each briefing to the rules, or to the model that its agent.md names."""

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        if briefing.definition.config.decider == "rules":
            return await RulesDecider(self._workspace.engine.ledger).decide(briefing, tools)
        return await super().decide(briefing, tools)

    async def claude(self) -> Self:
        await self.client(self.providers[CLAUDE.name])
        return self
