"""The rules reader: what a channel's post asks for, worked out without a model."""

from feeds.reader.assemble import calls_in, names_a_coin, names_symbol, prices_for, read
from feeds.reader.label import numbers_in
from feeds.reader.reading import Action, Call, Kind, Reading

__all__ = [
    "Action",
    "Call",
    "Kind",
    "Reading",
    "calls_in",
    "names_a_coin",
    "names_symbol",
    "numbers_in",
    "prices_for",
    "read",
]
