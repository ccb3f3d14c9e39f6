"""The system prompt. Only the desk's and the owner's words ever enter it."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from engine.secrets import scrub
from sessions.agents.config import Definition
from sessions.agents.directives import Directive


@cache
def bundled(name: str) -> str:
    return files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8").strip()


def system_prompt(definition: Definition, rules: Sequence[Directive]) -> str:
    strategy = definition.strategy or bundled("channel_follower" if definition.channels else "market_reader")
    sections = [bundled("desk"), "## Strategy", strategy]
    if aliases := definition.config.aliases:
        sections += ["## Nicknames", "\n".join(f"- {name}: {symbol}" for name, symbol in aliases.items())]
    if rules:
        sections += ["## Standing rules", "\n".join(f"- {rule.text}" for rule in rules)]
    return scrub("\n\n".join(sections))
