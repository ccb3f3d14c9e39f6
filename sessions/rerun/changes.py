"""What is different in a rerun. Everything else is as the tick had it."""

from dataclasses import dataclass, replace
from pathlib import Path

from engine.errors import UserError
from engine.secrets import scrub
from sessions.agents.config import Definition
from sessions.agents.directives import MAX_DIRECTIVE_CHARS, Directives
from sessions.agents.file import FRONT_MATTER, read_agent_text
from sessions.prompts import system_prompt

_RULES_HEADING = "\n\n## Standing rules\n"


@dataclass(frozen=True, slots=True)
class Changes:
    model: str | None = None
    strategy: str | None = None
    rule: str | None = None

    def check(self) -> None:
        for name, text in (("model", self.model), ("strategy", self.strategy), ("rule", self.rule)):
            if text is not None and not text.strip():
                raise UserError(f"The {name} is empty. Write one, or leave it out.")
        if len(self.rule or "") > MAX_DIRECTIVE_CHARS:
            raise UserError(f"A rule is at most {MAX_DIRECTIVE_CHARS:,} characters. Shorten it.")

    def prompt(self, stored: str, definition: Definition, directives: Directives) -> str:
        _, heading, listed = stored.rpartition(_RULES_HEADING)
        if self.strategy is not None:
            rules = [
                rule
                for rule in reversed(directives.recent(definition.name, -1))
                if heading and f"\n- {rule.text}\n" in f"{listed}\n"
            ]
            stored = system_prompt(replace(definition, strategy=self.strategy), rules)
        if self.rule is not None:
            stored += f"{'' if _RULES_HEADING in stored else _RULES_HEADING}\n- {scrub(self.rule)}"
        return stored


def read_strategy(path: Path) -> str:
    """A Markdown file, or a whole agent.md, whose settings are passed over."""
    text = read_agent_text(path)
    settings = FRONT_MATTER.match(text)
    strategy = text[settings.end() if settings else 0 :].strip()
    if not strategy:
        raise UserError(f"{path} holds no strategy. Write it as text, below any settings.")
    return strategy
