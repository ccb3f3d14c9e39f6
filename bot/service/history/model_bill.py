"""What replaying a model will cost, roughly, before any of it is spent."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries
from engine.clock import to_millis
from feeds.posts import WINDOW
from sessions.agents.config import Definition
from sessions.models.prices import DEAREST, Usage, price_of
from sessions.prompts import system_prompt
from sessions.replays.replay import History
from sessions.views.status_posts import estimated_tokens

_STATUS_TOKENS = 2000  # tools, risk state, recent trades and the journal
_SYMBOL_TOKENS = 40
_POST_HEADING_TOKENS = 50
_IMAGE_TOKENS = 1300
_REPLY_TOKENS = 400
_ROUNDS = Decimal("1.5")


@dataclass(frozen=True, slots=True)
class Forecast:
    ticks: int
    cost: Decimal


def forecast(definition: Definition, history: History | None, series: Mapping[str, CandleSeries]) -> Forecast:
    """On the high side: it assumes that a position is open after every post, and that nothing is cached."""
    config, messages = definition.config, history.messages if history else ()
    times = sorted({to_millis(message.posted_at) for message in messages})
    end = max((int(one.times[-1]) + one.interval_ms for one in series.values()), default=0)
    if history:
        hold = timedelta(hours=float(config.max_hold_hours)) // timedelta(milliseconds=1)
        awake = [max(0, min(later - at, hold)) for at, later in zip(times, [*times[1:], end], strict=False)]
    else:
        awake = [end - min((int(one.times[0]) for one in series.values()), default=0)]
    beat = config.heartbeat_minutes * 60_000
    ticks = max(1, len(times)) + (sum(int(span // beat) for span in awake) if beat else 0)
    shown = sum(
        _POST_HEADING_TOKENS
        + estimated_tokens(message.text)
        + _IMAGE_TOKENS * bool(config.images and message.photo_key)
        for message in messages
    )
    tokens = estimated_tokens(system_prompt(definition, ())) + _STATUS_TOKENS + _SYMBOL_TOKENS * len(series)
    tokens += shown * WINDOW // max(WINDOW, len(messages))
    each = (price_of(config) or DEAREST).cost(Usage(tokens, _REPLY_TOKENS))
    return Forecast(ticks, each * _ROUNDS * ticks)
