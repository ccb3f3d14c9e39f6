"""Time, always UTC, and always passed in so that replay can supply its own."""

import time
from datetime import UTC, datetime, timedelta
from typing import Protocol

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_STARTED, _STARTED_MONOTONIC = datetime.now(UTC), time.monotonic()


class Clock(Protocol):
    def now(self) -> datetime: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def steady(self) -> datetime:
        return _STARTED + timedelta(seconds=time.monotonic() - _STARTED_MONOTONIC)


class SimulatedClock:
    """Stands still until it is moved. Only `step` sets it back."""

    def __init__(self, start: datetime) -> None:
        self._now = start
        self._stepped = timedelta()

    def now(self) -> datetime:
        return self._now

    def steady(self) -> datetime:
        return self._now - self._stepped

    def move_to(self, moment: datetime) -> None:
        self._now = max(self._now, moment)

    def advance(self, **duration: float) -> None:
        self._now += timedelta(**duration)

    def step(self, **duration: float) -> None:
        """Sets the clock, either way, as a person or a time server does. No time passes."""
        self._now += timedelta(**duration)
        self._stepped += timedelta(**duration)


def steady(clock: Clock) -> datetime:
    """The time for waits and back-offs, which setting the clock does not move.

    Compare it only with other steady times of this process; never store or show it.
    A clock that offers only `now` is taken at its word.
    """
    moment: datetime = getattr(clock, "steady", clock.now)()
    return moment


class Stopwatches:
    """How long ago stored moments were, in steady time from when each is first asked about."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._started: dict[str, datetime] = {}

    def since(self, name: str, moment: datetime) -> timedelta:
        if name not in self._started:
            # A moment in the future was stored before the clock was set back.
            self._started[name] = steady(self._clock) - max(self._clock.now() - moment, timedelta())
        return steady(self._clock) - self._started[name]


def to_millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def from_millis(millis: int) -> datetime:
    return _EPOCH + millis * _MILLISECOND


def start_of_day(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def minute_text(moment: datetime) -> str:
    return f"{moment.isoformat(' ')[:16]} UTC"


def duration_text(duration: timedelta) -> str:
    """The two largest units, such as `3h 5m`."""
    minutes, seconds = divmod(max(0, int(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h" if hours else f"{days}d"
    if hours:
        return f"{hours}h {minutes}m" if minutes else f"{hours}h"
    if minutes:
        return f"{minutes}m {seconds}s" if seconds else f"{minutes}m"
    return f"{seconds}s"
