"""What replaying a model will cost, roughly, before any of it is spent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import numpy as np

from engine.candles.series import CandleSeries
from engine.clock import to_millis
from engine.storage import to_json
from feeds.posts import WINDOW
from sessions.agents.config import Definition
from sessions.agents.heartbeat import notable_move
from sessions.models.prices import DEAREST, Usage, price_of
from sessions.models.providers import CLAUDE
from sessions.prompts import system_prompt
from sessions.replays.replay import History
from sessions.toolbox.calls import tools_of
from sessions.views.status_posts import estimated_tokens

_STATUS_TOKENS = 1200  # risk state, recent commands and trades, and the journal
_SYMBOL_TOKENS = 40
_POST_HEADING_TOKENS = 50
_IMAGE_TOKENS = 1300
_REPLY_TOKENS = 400
_ROUNDS = Decimal("1.5")


@dataclass(frozen=True, slots=True)
class Forecast:
    ticks: int
    cost: Decimal


def forecast(
    definition: Definition,
    history: History | None,
    series: Mapping[str, CandleSeries],
    *,
    is_free: bool = False,
) -> Forecast:
    """On the high side: it assumes that a position in every coin is open after every post."""
    config, messages = definition.config, history.messages if history else ()
    times = sorted({to_millis(message.posted_at) for message in messages})
    end = max((int(one.times[-1]) + one.interval_ms for one in series.values()), default=0)
    beat = int(config.heartbeat_minutes * 60_000)
    if not beat:
        beats = 0
    elif history:
        hold = timedelta(hours=float(config.max_hold_hours)) // timedelta(milliseconds=1)
        move = float(notable_move(definition, ()))
        spans = zip(times, [*times[1:], end], strict=False)
        beats = sum(
            _beats(range(at + beat, min(later, at + hold) + 1, beat), series.values(), move)
            for at, later in spans
        )
    else:
        beats = (end - min((int(one.times[0]) for one in series.values()), default=0)) // beat
    ticks = max(1, len(times)) + beats

    prompt = estimated_tokens(system_prompt(definition, ()))
    prompt += sum(
        estimated_tokens(one.description + to_json(one.input_schema)) for one in tools_of(definition)
    )
    texts = sum(_POST_HEADING_TOKENS + estimated_tokens(message.text) for message in messages)
    status = _STATUS_TOKENS + _SYMBOL_TOKENS * len(series) + texts * WINDOW // max(WINDOW, len(messages))
    photos = {message.number for message in messages if config.images and message.photo_key}
    shown = len(photos) + sum(message.reply_to in photos for message in messages)
    status += _IMAGE_TOKENS * shown // ticks
    if config.decider == CLAUDE.name:  # a replay's calls follow each other at once, so its cache stays warm
        cold = Usage(cache_creation_input_tokens=prompt, kept_for_an_hour=prompt)
        first = Usage(0, _REPLY_TOKENS, status, prompt)
        further = Usage(0, _REPLY_TOKENS, _REPLY_TOKENS, prompt + status)
    else:  # another server may have none
        cold, first = Usage(), Usage(prompt + status, _REPLY_TOKENS)
        further = Usage(prompt + status + _REPLY_TOKENS, _REPLY_TOKENS)
    cost = (price_of(config, is_free=is_free) or DEAREST).cost
    return Forecast(ticks, cost(cold) + ticks * (cost(first) + (_ROUNDS - 1) * cost(further)))


def _beats(due: range, series: Iterable[CandleSeries], move: float) -> int:
    """Those that tick: the first after a post, whose order has filled since, and each after a move."""
    if not move:
        return len(due)
    places = ((one, np.searchsorted(one.times, due, "right") - 1) for one in series)
    count, shown = 0, None
    for prices in np.array([one.close[place.clip(0)] for one, place in places]).T:
        if shown is None or (abs(prices - shown) > move * shown).any():
            count, shown = count + 1, prices
    return count
