"""The system prompt. Only the desk's and the owner's words ever enter it."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from engine.secrets import scrub
from sessions.agents.config import Definition
from sessions.agents.directives import Directive


@cache
def bundled(name: str) -> str:
    return files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8").strip()


def _workings(definition: Definition) -> list[str]:
    """What its settings make of a command. A key that is off is not spoken of."""
    config, names = definition.config, [f"levels_{definition.config.levels}"]
    if definition.channels:
        names.append("updates_on" if config.follow_updates else "updates_off")
    if config.opposite_call != "skip":
        names.append(f"opposite_{config.opposite_call}")
    keys_on = {
        "all_symbols": config.symbols == "all",
        "require_stop": config.require_stop,
        "several_trades": config.max_positions_per_symbol > 1,
    }
    names += [name for name, is_on in keys_on.items() if is_on]
    return [_paragraphs()[name].strip().format(most=config.max_positions_per_symbol) for name in names]


@cache
def _paragraphs() -> dict[str, str]:
    parts = re.split(r"(?m)^# (\w+)$", bundled("workings"))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def system_prompt(definition: Definition, rules: Sequence[Directive]) -> str:
    strategy = definition.strategy or bundled("channel_follower" if definition.channels else "market_reader")
    sections = [bundled("desk"), "## How this agent trades", *_workings(definition), "## Strategy", strategy]
    if aliases := definition.config.aliases:
        sections += ["## Nicknames", "\n".join(f"- {name}: {symbol}" for name, symbol in aliases.items())]
    if rules:
        sections += ["## Standing rules", "\n".join(f"- {rule.text}" for rule in rules)]
    return scrub("\n\n".join(sections))
