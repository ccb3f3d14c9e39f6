"""Which edits would let an agent risk more. A change to a key that has no rule here counts as one."""

from collections.abc import Callable

from engine.symbols import normalise
from engine.trading.terms import is_looser
from sessions.agents.config import PLACE_KEYS, Definition
from sessions.models.prices import DEAREST, price_of

Rule = Callable[[Definition, Definition, str], bool]


def _higher(before: Definition, after: Definition, key: str) -> bool:
    """No value is no limit."""
    was, becomes = getattr(before.config, key), getattr(after.config, key)
    return was is not None and (becomes is None or becomes > was)


def _lower(before: Definition, after: Definition, key: str) -> bool:
    return bool(getattr(after.config, key) < getattr(before.config, key))


def _changed(before: Definition, after: Definition, key: str) -> bool:
    return bool(getattr(after.config, key) != getattr(before.config, key))


def _never(before: Definition, after: Definition, key: str) -> bool:
    return False


def _later_breakeven(before: Definition, after: Definition, key: str) -> bool:
    """A stop that trailed from the entry would begin to trail only at the breakeven gain."""
    trailed_at_once = before.config.trailing_stop_pct and before.config.breakeven_after_pct is None
    return _changed(before, after, key) if trailed_at_once else _higher(before, after, key)


def _more_channels(before: Definition, after: Definition, _: str) -> bool:
    for reference, topics in after.voices.topics.items():
        had = before.voices.topics.get(reference)
        if had is not None and (topics is None or not set(topics) <= set(had)):
            return True
    # With no channels left, it would trade on its own judgement.
    return not set(after.channels) <= set(before.channels) or bool(before.channels and not after.channels)


def _more_symbols(before: Definition, after: Definition, _: str) -> bool:
    after = after.with_settings(extra_symbols=before.config.extra_symbols)  # which has its own rule
    was_any, is_any = (one.config.symbols == "all" and not one.symbols for one in (before, after))
    return not was_any and (
        is_any or not set(map(normalise, after.symbols)) <= set(map(normalise, before.symbols))
    )


def _more_extra_symbols(before: Definition, after: Definition, _: str) -> bool:
    return not set(after.config.extra_symbols) <= set(before.config.extra_symbols)


def _fewer_excluded(before: Definition, after: Definition, _: str) -> bool:
    return not all(map(after.account().excludes, before.config.exclude_symbols))


def _cheaper(before: Definition, after: Definition, _: str) -> bool:
    """The budget is counted at these prices, so lower ones stretch it."""
    old_prices = before.config.model_copy(update={"model": after.config.model})
    was, becomes = price_of(old_prices) or DEAREST, price_of(after.config) or DEAREST
    return becomes.input < was.input or becomes.output < was.output


def _other_model_at_own_prices(before: Definition, after: Definition, key: str) -> bool:
    """The prices may be those of the model that it replaces."""
    return _changed(before, after, key) and before.config.model_input_price is not None


def _looser(before: Definition, after: Definition, key: str) -> bool:
    return is_looser(getattr(before.config, key), getattr(after.config, key))


_STOP_RULES = ("off", "entry", "previous_target")
RULES: dict[str, Rule] = {
    **dict.fromkeys(("capital", "position_cost", "max_open_positions", "daily_model_budget"), _higher),
    **dict.fromkeys(("stop_loss_pct", "max_posted_stop_pct", "trailing_stop_pct", "max_hold_hours"), _higher),
    "max_drawdown_pct": _higher,
    **dict.fromkeys(("max_signal_age_minutes", "max_entry_drift_pct", "approval_minutes"), _higher),
    **dict.fromkeys(("entry_poll_attempts", "entry_poll_seconds"), _higher),
    **dict.fromkeys(("grid_budget", "grid_range_pct", "grid_stop_pct"), _higher),
    # A real grid holds five cells at most, so fewer and larger cells hold more.
    **dict.fromkeys(("cooldown_minutes", "approval", "grid_levels"), _lower),
    **dict.fromkeys(("model_input_price", "model_output_price"), _cheaper),
    "breakeven_after_pct": _later_breakeven,
    "channels": _more_channels,
    "authors": lambda before, after, _: not set(after.voices.authors) <= set(before.voices.authors),
    "model": _other_model_at_own_prices,
    **dict.fromkeys(("decider", "model_url", "model_key_name", "fallback_model"), _changed),
    **dict.fromkeys(("model_max_tokens", "model_context_tokens"), _never),
    "levels": lambda before, after, _: (before.config.levels, after.config.levels) == ("fixed", "posted"),
    "symbols": _more_symbols,
    "extra_symbols": _more_extra_symbols,
    "exclude_symbols": _fewer_excluded,
    "min_daily_volume": _lower,
    "aliases": lambda before, after, _: not after.config.aliases.items() <= before.config.aliases.items(),
    "require_source": lambda before, after, _: before.require_source and not after.require_source,
    # A change of one stops the agent, and a live start has a Confirm of its own.
    **dict.fromkeys(PLACE_KEYS, _never),
    # The model budget binds whatever these are.
    **dict.fromkeys(("heartbeat_minutes", "images", "effort", "max_rounds", "tick_timeout_seconds"), _never),
    **dict.fromkeys(("take_profit_pct", "target_shares", "costs"), _never),
    **dict.fromkeys(("leverage", "max_positions_per_symbol"), _higher),
    **dict.fromkeys(("entries", "entry_shares", "entry_expiry_hours"), _changed),
    "follow_updates": _higher,
    "opposite_call": lambda before, after, key: (
        _changed(before, after, key) and after.config.opposite_call != "skip"
    ),
    "require_stop": _lower,
    **dict.fromkeys(("risk_per_trade", "max_daily_loss"), _looser),
    "stop_after_target": lambda before, after, _: (
        _STOP_RULES.index(after.config.stop_after_target) < _STOP_RULES.index(before.config.stop_after_target)
    ),
}


def loosened_keys(before: Definition, after: Definition) -> list[str]:
    return [key for key in type(after.config).model_fields if RULES.get(key, _changed)(before, after, key)]
