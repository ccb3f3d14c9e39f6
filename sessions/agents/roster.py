"""The agents of a home, kept in step with their agent.md files."""

import hashlib
from dataclasses import dataclass, replace

from engine.errors import UserError
from engine.home import Home
from engine.risk.guards import Block
from engine.storage import to_json
from sessions.agents.agent import Agent
from sessions.agents.config import PLACE_KEYS, AgentConfig, Defaults, Definition
from sessions.agents.file import agent_in_home
from sessions.agents.loosening import loosened_keys
from sessions.deciders import Decider
from sessions.workspace import Workspace

_REFUSED = Block("agent_file", "Its agent.md is not in force", "it is corrected, and confirmed where asked")


@dataclass(frozen=True, slots=True)
class Unconfirmed:
    """Looser limits in a live agent's file, which wait for the owner's Confirm."""

    definition: Definition
    changes: dict[str, tuple[object, object]]  # key: (in force, asked for)

    @property
    def token(self) -> str:
        return hashlib.sha256(to_json([self.definition.name, self.changes]).encode()).hexdigest()[:12]


class Roster:
    def __init__(self, workspace: Workspace, home: Home, defaults: Defaults, decider: Decider) -> None:
        self.agents: dict[str, Agent] = {}
        self.problems: dict[str, str] = {}  # why an agent's file is not in force
        self.unconfirmed: dict[str, Unconfirmed] = {}
        self.defaults = defaults
        self._workspace = workspace
        self._db = workspace.db
        self._home = home
        self._decider = decider
        self._seen: dict[str, object] = {}
        for row in self._db.rows("SELECT * FROM agents"):
            config = AgentConfig.model_validate_json(row["config"])
            self.agents[row["id"]] = Agent(
                workspace,
                Definition(row["id"], config, row["strategy"], defaults, home.agents / row["id"]),
                decider,
            )

    def names(self) -> list[str]:
        return sorted({*self.agents, *self.problems})

    def get(self, name: str) -> Agent:
        if name not in self.agents:
            known = f"The agents are: {', '.join(self.names())}." if self.names() else "There are none yet."
            raise UserError(self.problems.get(name) or f"There is no agent {name[:60]!r}. {known}")
        return self.agents[name]

    def refresh(self) -> bool:
        """Reads the files that changed, and returns whether any did."""
        on_disk = set(self._home.agent_names())
        changed = False
        for name in sorted(on_disk | set(self.names())):
            # Whether positions are open is part of it, since that can hold a change back.
            version = (self._file_version(name), bool(self._workspace.engine.ledger.active(name)))
            if self._seen.get(name) != version:
                self._seen[name], changed = version, True
                self._load(name, present=name in on_disk)
        return changed

    def forget(self, name: str) -> None:
        """For an agent that goes by another name now."""
        del self.agents[name], self._seen[name]

    def confirm(self, name: str, token: str) -> None:
        self.refresh()
        waiting = self.unconfirmed.get(name)
        if waiting is None or waiting.token != token:
            raise UserError("That change no longer waits for confirmation.")
        with self._db.transaction():
            self._put_in_force(self.agents[name], waiting.definition)
            self._db.remember(f"unconfirmed:{name}", None)
            self._workspace.engine.guards.lift(name, "", _REFUSED.guard)
        del self.unconfirmed[name]

    def _file_version(self, name: str) -> object:
        try:
            stat = self._home.agent_file(name).stat()
        except OSError:
            return None
        return stat.st_mtime_ns, stat.st_size, stat.st_ino

    def _load(self, name: str, *, present: bool) -> None:
        agent = self.agents.get(name)
        busy = agent is not None and (agent.state != "stopped" or self._workspace.engine.ledger.active(name))
        self.problems.pop(name, None)
        self.unconfirmed.pop(name, None)
        if not present and not busy:
            self.agents.pop(name, None)
            return
        try:
            definition = agent_in_home(self._home, name, self.defaults)
            if agent is None:
                self.agents[name] = Agent(self._workspace, definition, self._decider)
            else:
                self._edit(agent, definition)
        except UserError as error:
            self.problems[name] = str(error)
        self._announce(
            name, "agent_problem", self.problems.get(name), reason=self.problems.get(name), running=bool(busy)
        )
        waiting = self.unconfirmed.get(name)
        token, changes = (waiting.token, waiting.changes) if waiting else (None, None)
        self._announce(name, "unconfirmed", token, token=token, changes=changes)
        if name in self.agents:
            self._hold_entries(name)

    def _hold_entries(self, name: str) -> None:
        """The stored settings guard what is open, but open nothing: they may be a misreading of the file.

        They also fill in for what waits for Confirm, so a corrected file lifts the block only after that.
        """
        engine = self._workspace.engine
        if name in self.problems:
            with self._db.transaction():
                engine.guards.block(name, "", _REFUSED)
                engine.cancel_entries(name, _REFUSED.reason)
        elif name not in self.unconfirmed:
            engine.guards.lift(name, "", _REFUSED.guard)

    def _edit(self, agent: Agent, new: Definition) -> None:
        old = agent.definition
        moves = [key for key in PLACE_KEYS if getattr(old.config, key) != getattr(new.config, key)]
        if moves and self._workspace.engine.ledger.active(agent.name):
            raise UserError(
                f"{self._home.agent_file(agent.name)}: {moves[0]} cannot change while positions are open. "
                f"Close them, or put back `{moves[0]}: {getattr(old.config, moves[0])}`."
            )
        if moves and (old.config.mode, new.config.mode) != ("paper", "paper"):
            agent.stop()  # real orders begin only with a start, which has its own checks
        looser = loosened_keys(old, new) if old.config.mode == new.config.mode == "live" else []
        if looser:
            self.unconfirmed[agent.name] = Unconfirmed(
                new, {key: (_shown(old, key), _shown(new, key)) for key in looser}
            )
            new = new.with_settings(**{key: getattr(old.config, key) for key in looser})
        self._put_in_force(agent, new)

    def _put_in_force(self, agent: Agent, new: Definition) -> None:
        old = agent.definition
        if replace(new, defaults=old.defaults) == old:
            return
        changed = {key: value for key, value in new.config if value != getattr(old.config, key)}
        with self._db.transaction():
            agent.redefine(new)
            self._db.record(
                "settings_changed", agent.name, settings=changed, strategy=new.strategy != old.strategy
            )

    def _announce(self, name: str, event: str, identity: str | None, **data: object) -> None:
        """Records the event once for each new state, also across restarts."""
        if self._db.recall(f"{event}:{name}") != identity:
            with self._db.transaction():
                self._db.remember(f"{event}:{name}", identity)
                if identity:
                    self._db.record(event, name, **data)


def _shown(definition: Definition, key: str) -> object:
    if key == "symbols" and definition.config.symbols == "all":
        return "all"
    if key == "channels":
        return definition.chosen
    return getattr(definition if key in ("symbols", "require_source") else definition.config, key)
