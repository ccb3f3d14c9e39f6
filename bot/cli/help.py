"""The first page of --help, and what to suggest for a command that does not exist."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

from typer.core import TyperGroup

if TYPE_CHECKING:
    from typer._click import Command, Context, HelpFormatter

GROUPS = {
    "Get started": ("demo", "init", "run", "doctor", "login"),
    "Judge a channel before you risk money": ("verdict", "compare", "replay", "tune", "read"),
    "See how it is going": ("status", "profit", "balance", "view", "why"),
    "Steer your agents": ("agent", "directive", "approve", "decline", "limit", "rerun"),
    "Trade by hand": ("open", "close", "move", "write-off"),
    "Keep your records": ("export", "backup", "archive", "audit"),
    "Let another program decide": ("claude", "mcp"),
}
_WHOLE_SENTENCE = 200


class GroupedCommands(TyperGroup):
    """Typer's own groups need rich, whose import would double the time of --help."""

    def format_commands(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        width = max(map(len, self.commands))
        lines = {
            name: (name.ljust(width), command.get_short_help_str(_WHOLE_SENTENCE))
            for name, command in self.commands.items()
        }
        sections = {title: [lines.pop(name) for name in names] for title, names in GROUPS.items()}
        for title, rows in (sections | {"More": list(lines.values())}).items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def resolve_command(
        self, ctx: "Context", args: list[str]
    ) -> tuple[str | None, "Command | None", list[str]]:
        if args[0] not in self.commands and not ctx.resilient_parsing and (meant := self._meant(args[0])):
            ctx.fail(f"No such command {args[0]!r}. Did you mean `signaldesk {meant}`?")
        return super().resolve_command(ctx, args)

    def _meant(self, typed: str) -> str | None:
        """Also one level down, since `start` is `agent start`."""
        lines = {"help": "--help", "version": "--version"}
        for name, command in self.commands.items():
            if isinstance(command, TyperGroup):
                lines |= {inner: f"{name} {inner}" for inner in command.commands}
        lines |= {name: name for name in self.commands}
        return next((lines[word] for word in get_close_matches(typed.lower(), lines)), None)
