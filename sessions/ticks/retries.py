"""A tick that follows failed ones which had already acted. It must finish their work and repeat none of it.

It gets their input and nothing newer, so a command that looks like one of theirs is a repeat.
What has arrived since is worked by the next tick, at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from engine.errors import Refusal
from engine.symbols import normalise, same_coin
from engine.trading.executors import Side, Source
from sessions.agents.directives import Directive
from sessions.ticks.log import Tick, ToolCall
from sessions.workspace import Workspace

_REPEAT = "Already done in an earlier attempt at this tick"


@dataclass(frozen=True, slots=True)
class Retry:
    workspace: Workspace
    commands: Sequence[ToolCall]  # of the failed attempts, refused ones too
    newest_version: int
    directive_ids: Sequence[int]

    @classmethod
    def of(cls, workspace: Workspace, tick: Tick | None) -> Self | None:
        if tick is None or tick.origin == "mcp":
            return None
        commands = workspace.ticks.commands_of_failed_attempts(tick)
        first = next((command for command in commands if command.trade_id), None)
        if first is None:
            return None
        facts = workspace.ticks.get(first.tick_id or 0).facts
        since = [command for command in commands if (command.tick_id or 0) >= (first.tick_id or 0)]
        return cls(workspace, since, max(facts["new_posts"], default=0), facts["directives"])

    def directives(self, pending: Sequence[Directive]) -> list[Directive]:
        return [directive for directive in pending if directive.id in self.directive_ids]

    def check_entry(self, call: ToolCall, symbol: str, side: Side, named_post: Source | None) -> None:
        """Only a post that is named, and has not been used, makes the same entry a new one.

        An entry that was refused stays refused, though a close made after it has since left room.
        """
        if any((done.tool, done.args) == (call.tool, call.args) for done in self.commands):
            raise Refusal(_REPEAT)
        if named_post and named_post.post_id is not None:
            return
        for done in self.commands:
            if done.trade_id and done.opens:
                executor = self.workspace.engine.ledger.get(done.trade_id)
                if same_coin(executor.symbol, symbol) and executor.side == side:
                    raise Refusal(_REPEAT)

    def check_exit(self, agent: str, symbol: str, version_id: int | None) -> None:
        """A close made again, even one that had found nothing, would end the position opened after it.

        `version_id` is the post being answered, where the decider knows it.
        """
        held = [one for one in self.workspace.engine.ledger.active(agent) if same_coin(one.symbol, symbol)]
        closed_before = False
        for done in self.commands:
            if done.opens:
                if closed_before and held and done.trade_id == held[-1].id:
                    raise Refusal(_REPEAT)
            elif done.closes and isinstance(done.args, dict) and version_id in (None, done.version_id):
                closed_before |= same_coin(normalise(str(done.args.get("symbol", ""))), symbol)
