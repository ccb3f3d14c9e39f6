"""Loads a channel's past and its candles, for replays and verdicts."""

from collections.abc import Callable

# Hears the name of a stage, and the share of it that is done.
Progress = Callable[[str, float], None]
DEFAULT_DAYS = 90
