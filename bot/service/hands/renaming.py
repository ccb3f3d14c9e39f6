"""Gives an agent's rows and folder a new name. Its events keep the name under which they were recorded."""

from bot.service.hands.twins import rename_twin
from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.home import Home
from engine.storage import Database
from engine.trading.ledger import Ledger
from engine.trading.terms import on_exchange

_TABLES = (
    *("blocks", "dumps", "sessions", "session_spans", "ticks"),
    *("tool_calls", "model_calls", "directives", "follows"),
)
# Remembered as KIND:AGENT, or KIND:AGENT:MORE.
_REMEMBERED = (
    *("marks", "realised", "realised_in", "withheld", "failing", "unconfirmed", "agent_problem"),
    *("ignored", "last_outside_status", "voices", "lookout:group", "on_fallback", "verdict_watch"),
    *(on_exchange("missing_symbols", exchange) for exchange in EXCHANGES),
)
_UNDER_WAY = "renaming"


def rename(ledger: Ledger, home: Home, old: str, new: str) -> None:
    db = ledger.db
    _rename_record(ledger, old, new)
    try:
        finish_renaming(db, home)
    except OSError as error:
        _rename_record(ledger, new, old)
        db.remember(_UNDER_WAY, None)
        raise UserError(f"The folder of {old} could not be renamed: {error.strerror}.") from error


def finish_renaming(db: Database, home: Home) -> None:
    """Also at a start, since a kill can fall between the record and the folder."""
    if names := db.recall(_UNDER_WAY):
        old, new = (home.agents / name for name in names)
        if not new.exists() and old.exists():
            old.rename(new)
        db.remember(_UNDER_WAY, None)


def _rename_record(ledger: Ledger, old: str, new: str) -> None:
    db = ledger.db
    with db.transaction():
        db.pass_name_on(old, new)
        ledger.rename_agent(old, new)
        db.execute("UPDATE agents SET id = ? WHERE id = ?", new, old)
        for table in _TABLES:
            db.execute(f"UPDATE {table} SET agent = ? WHERE agent = ?", new, old)
        db.execute("DELETE FROM offers WHERE agent = ?", old)
        for kind in _REMEMBERED:
            db.execute(
                "UPDATE OR REPLACE memory SET key = ?2 || substr(key, length(?1) + 1) "
                "WHERE instr(key || ':', ?1 || ':') = 1",
                *(f"{kind}:{old}", f"{kind}:{new}"),
            )
        rename_twin(db, old, new)
        db.remember(_UNDER_WAY, [old, new])
