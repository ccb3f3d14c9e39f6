"""The unit of a sum of results. It says so when dollars of more than one kind are added."""

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.storage import Database
from engine.symbols import currency_text
from engine.trading.ledger import realised_quotes
from engine.trading.terms import MODES, Mode

_AGENTS = (
    "SELECT id, json_extract(config, '$.mode'), json_extract(config, '$.exchange') FROM agents "
    "WHERE ?1 IS NULL OR id = ?1"
)


def currency_of(db: Database, mode: Mode | None = None, agent: str | None = None) -> str:
    """From the exchanges that agents trade on now, and all that they have realised. None means all."""
    modes, quotes = [mode] if mode else MODES, []
    for name, own_mode, exchange in db.rows(_AGENTS, agent):
        quotes += [quote for one in modes for quote in realised_quotes(db, name, one)]
        if own_mode in modes:
            quotes.append(EXCHANGES[exchange or DEFAULT_EXCHANGE].quote)
    return currency_text(quotes)
