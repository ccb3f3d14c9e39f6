"""Each module is one feature. To add one, list it here; the order is that of the command menu."""

from bot.telegram.features import (
    agents,
    channels,
    corrections,
    directives,
    evidence,
    forwards,
    guide,
    history,
    learnings,
    loudness,
    new_agent,
    overview,
    profit,
    settings,
    trades,
    trials,
    verdicts,
)
from bot.telegram.features.hands import balance, housekeeping, managing, opening

FEATURES = [
    module.feature
    for module in (
        *(agents, overview, opening, balance, trades, managing, profit, verdicts, evidence),
        *(directives, history, learnings, trials, housekeeping),
        *(settings, channels, new_agent, loudness, forwards, corrections, guide),
    )
]


def command_menu() -> dict[str, str]:
    return {name: text for feature in FEATURES for name, text in feature.commands.items() if text}
