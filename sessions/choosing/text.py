"""The words in which the terminal and the viewer both give a comparison and a tuning."""

import json
from datetime import timedelta

from engine.clock import duration_text
from sessions.choosing.results import Comparison, Tuning
from sessions.verdict.results import PerCall


def echo_lines(found: Comparison) -> list[str]:
    return [
        f"{echo.name} repeats {echo.repeats} in {echo.share:.0%} of its calls, "
        f"usually {duration_text(timedelta(seconds=echo.median_seconds))} later."
        for echo in found.echoes
    ] or ["None repeats another's calls."]


def method_line(found: Tuning) -> str:
    return (
        f"{found.tried} settings were tried on {found.earlier_calls} earlier calls. "
        f"The choice was checked on the {found.later_calls} calls since {found.later_since:%Y-%m-%d}."
    )


def tuning_figures(found: Tuning) -> dict[str, PerCall]:
    late = {duration_text(timedelta(seconds=one.seconds)): one.out_of_sample for one in found.delays[1:]}
    return {
        "The choice, on the earlier calls (flattered)": found.in_sample,
        "The choice, on the later calls": found.out_of_sample,
        "The starting settings, on the later calls": found.starting,
        "The difference between those two": found.gain,
        "Choosing anew along the way, on the later calls": found.walking_forward,
    } | {f"The best if {delay} late, on the later calls": result for delay, result in late.items()}


def chosen_lines(found: Tuning) -> list[str]:
    """As agent.md takes them."""
    return [
        f"{key}: {value if isinstance(value, str) else 'off' if value is None else json.dumps(value)}"
        for key, value in found.chosen.items()
    ]
