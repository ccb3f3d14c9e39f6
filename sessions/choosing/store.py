"""Where a home keeps what `compare` and `tune` said."""

from sessions.choosing.results import Comparison, Tuning
from sessions.verdict.store import Shelf

COMPARISONS = Shelf(Comparison, "comparison", "compare")
TUNINGS = Shelf(Tuning, "tuning", "tune")
