"""Trading on an exchange: a restartable state machine whose only memory is the ledger."""

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.venue import Venue


def exchange_of(venue: Venue) -> str:
    """A venue that names none is the default exchange's."""
    return getattr(venue, "exchange", DEFAULT_EXCHANGE)
