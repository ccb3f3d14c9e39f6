"""What all the agents of one desk, or of one replay, share."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from engine.home import Home
from engine.risk.gate import Engine
from engine.views.dumps import Dumps
from feeds.store import PostStore
from sessions.agents.config import Definition
from sessions.agents.directives import Directives
from sessions.agents.learnings import Learnings
from sessions.agents.session_log import Sessions
from sessions.models.calls import ModelCalls
from sessions.routines.library import Routines
from sessions.ticks.log import TickLog
from sessions.ticks.market_context import MarketContext
from sessions.ticks.pacing import unpaced


class Workspace:
    def __init__(
        self,
        engine: Engine,
        home: Home | None,
        *,
        durable: bool = True,
        take_turn: Callable[[], Awaitable[None]] = unpaced,
    ) -> None:
        """With no home, nothing is written but the database."""
        self.engine = engine
        self.home = home
        self.take_turn = take_turn  # awaited before each stretch of a tick's work
        self.db = engine.db
        self.posts = PostStore(self.db)
        self.dumps = Dumps(self.db, home, durable=durable)
        self.directives = Directives(self.db)
        self.sessions = Sessions(engine.ledger)
        self.ticks = TickLog(self.db)
        self.model_calls = ModelCalls(self.db)
        self.market_context = MarketContext(self.db.clock)
        self._learnings: dict[str, Learnings] = {}
        self._routines: dict[Path | None, Routines] = {}

    def routines(self, definition: Definition) -> Routines:
        folder = definition.folder and definition.folder / "routines"
        return self._routines.setdefault(folder, Routines(folder))

    def learnings(self, agent: str) -> Learnings:
        path = self.home.agents / agent / "learnings.md" if self.home else None
        return self._learnings.setdefault(agent, Learnings(self.db, agent, path))
