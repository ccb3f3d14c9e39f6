"""Why an entry was refused, in the owner's words, and the setting that would change that."""

from bot.service.hands.balance import DESK_LOSS
from engine.storage import kinds

_ANOTHER = "Allow more trades in a coin", "max_positions_per_symbol"
# A refusal's code: the words, and the label and key of the setting that fixes it. {reason} is the gate's.
_WHY: dict[str, tuple[str, tuple[str, str] | None]] = {
    "too_old": (
        "The {coin} call was too old when it was read.",
        ("Allow older calls", "max_signal_age_minutes"),
    ),
    "symbol": (
        "{coin} is not among this agent's coins, or its market lacks it.",
        ("Choose coins", "symbols"),
    ),
    "excluded": ("You have excluded {coin}.", ("Change excluded coins", "exclude_symbols")),
    "low_volume": ("Too little {coin} is traded in a day.", ("Allow thinner coins", "min_daily_volume")),
    "opposite": ("It is opposite to your {coin} trade.", ("Act on opposite calls", "opposite_call")),
    "other_channel": (
        "It is opposite to a {coin} trade that did not come from this channel, and may not end it.",
        ("Allow both sides", "opposite_call"),
    ),
    "duplicate": ("You hold {coin} already.", _ANOTHER),
    "pending": ("An earlier {coin} entry still waits.", _ANOTHER),
    "no_stop": ("The {coin} call gives no stop.", ("Allow calls with no stop", "require_stop")),
    "drift": ("It is too late to enter {coin}. {reason}.", ("Allow more drift", "max_entry_drift_pct")),
    "too_small": ("The {coin} trade would be too small. {reason}.", ("Risk more a trade", "risk_per_trade")),
    "positions": (
        "No room for {coin}: every place for a trade is taken.",
        ("Allow more trades", "max_open_positions"),
    ),
    "exposure": ("No room for {coin}: the capital is tied up.", ("Raise the capital", "capital")),
    "cooldown": ("{reason}.", ("Shorten the cooldown", "cooldown_minutes")),
    "liquidation": ("{reason}.", ("Lower the leverage", "leverage")),
    "open_risk": ("{coin} would put too much at risk. {reason}.", None),
    DESK_LOSS: ("No {coin} trade today. {reason}.", None),
    "call_over": ("The {coin} call is over. {reason}.", None),
}
_COIN_CHARS = 24


def worded(code: str, symbol: str, reason: str) -> str:
    words = _WHY[code][0] if code in _WHY else "{reason} ({coin})."
    return words.format(coin=" ".join(symbol.split())[:_COIN_CHARS], reason=reason.rstrip("."))


def reasons_for(skip: kinds.Skip) -> list[str]:
    return [worded(one.code, one.symbol, one.reason) for one in skip.refused] or [skip.reason]


def fix_for(code: str) -> tuple[str, str] | None:
    return _WHY[code][1] if code in _WHY else None
