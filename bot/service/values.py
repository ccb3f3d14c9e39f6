"""Values, and pure functions of them, that front ends may use although their modules are closed to them.

Nothing that stores, trades or calls out belongs here.
"""

from engine.exchanges.registry import EXCHANGES
from engine.prices import Candle
from engine.risk.guards import RiskState
from engine.storage import Event, kinds
from engine.symbols import QUOTE, split
from engine.trading.executors import Executor
from engine.trading.grid import grid_lines
from engine.trading.terms import MODES, on_exchange
from engine.trading.write_off import typed_price
from engine.views.dumps import Picture, image_name
from engine.views.performance import Point, drawdowns
from engine.views.progress import (
    ChartLevel,
    Level,
    chart_levels,
    downtime_warning,
    exit_words,
    progress_of,
    rests_on_exchange,
    result_pct,
    waits_for_breakout,
)
from feeds.photos import media_type
from feeds.references import channel_reference, topic_link
from feeds.voices import ADMINS
from sessions.agents.agent import Agent
from sessions.agents.config import AgentConfig, Definition, typed_channels
from sessions.agents.directives import Directive
from sessions.agents.file import MAX_AGENT_FILE_BYTES
from sessions.agents.session_log import Session
from sessions.audit.trades_csv import trades_csv
from sessions.deciders import DeciderError
from sessions.rerun import Changes, Estimate, Replayed, Report
from sessions.rerun.changes import read_strategy
from sessions.rerun.results import usd
from sessions.ticks.log import Tick
from sessions.ticks.rehearsal import Rehearsal
from sessions.toolbox.replies import revision_text
from sessions.verdict.store import verdict_id
from sessions.views.journal import JOURNAL_LENGTH
from sessions.views.snapshots import KEPT
