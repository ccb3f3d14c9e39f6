"""The one SQLite file that is the record."""

from engine.storage import kinds
from engine.storage.database import Database, Row
from engine.storage.encoding import stamp, to_json
from engine.storage.events import Event

__all__ = ["Database", "Event", "Row", "kinds", "stamp", "to_json"]
