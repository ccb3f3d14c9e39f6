"""A study at the terminal: its progress and the question of cost, both on standard error."""

import asyncio
import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from bot.cli.output import progress_bar, say
from bot.service.history.channel import load_history
from bot.service.history.model_bill import Forecast
from bot.service.history.study import History, Study
from bot.service.values import Definition
from bot.settings import load_settings
from engine.errors import UserError
from engine.money import ZERO

UNASKED_LIMIT = Decimal(2)  # USD
_OVERRUN = 2


class _Terminal:
    def __init__(self, bars: ExitStack, yes: bool) -> None:
        self._bars = bars
        self._yes = yes
        self._stage = ""

    def progress(self, stage: str, share: float) -> None:
        if stage != self._stage:
            self._bars.close()
            self._stage, self._show = stage, self._bars.enter_context(progress_bar(stage))
        self._show(share)

    def warn(self, note: str) -> None:
        self._bars.close()
        say(note, aside=True)

    def allowance(self, expected: Forecast) -> Decimal:
        self._bars.close()
        limit = max(UNASKED_LIMIT, _OVERRUN * expected.cost)
        estimate = f"Estimated model cost: about {expected.cost:.2f} USD, for up to {expected.ticks} ticks."
        say(f"{estimate} Replies cached by an earlier run are free.", aside=True)
        if self._yes or sys.stdin.isatty():
            say(f"The run stops if it reaches {limit:.2f} USD.", aside=True)
            if not self._yes and not _agreed():
                raise UserError("Stopped. Nothing was spent.")
            return limit
        if expected.cost <= UNASKED_LIMIT:
            say(f"With no terminal and no --yes, a run stops at {UNASKED_LIMIT} USD.", aside=True)
            return UNASKED_LIMIT
        say(f"That is over {UNASKED_LIMIT} USD, so without --yes only cached replies are used.", aside=True)
        return ZERO


def _agreed() -> bool:
    """Not typer.confirm, which writes a space to standard output."""
    say("Go on? [y/N]", aside=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def study_at_terminal(
    candles: Path | None, delay_seconds: int, yes: bool, exchange: str | None = None
) -> Iterator[Study]:
    gc.freeze()  # or collections would walk the libraries again and again, and once more at the exit
    gc.set_threshold(20_000)
    with ExitStack() as bars:
        terminal = _Terminal(bars, yes)
        delay = timedelta(seconds=delay_seconds)
        study = Study(
            load_settings(),
            terminal.progress,
            candles,
            delay,
            terminal.allowance,
            warn=terminal.warn,
            exchange=exchange,
        )
        try:
            yield study
        finally:
            bars.close()
            if study.replies:
                say(f"This run spent {study.replies.spent:.2f} USD on the model.", aside=True)


def history_of(
    study: Study, definition: Definition, source: str, days: int, chat: str | None, timezone: str | None
) -> History:
    photos = definition.config.uses_model and definition.config.images
    history = asyncio.run(
        load_history(
            *(study.settings, source, study.progress),
            days=days,
            photos=photos,
            chat=chat,
            timezone=timezone,
            authors=definition.voices.authors,
        )
    )
    heard = history.heard_by(definition)
    if len(heard.messages) < len(history.messages):
        study.warn(
            f"This is a group: {len(heard.messages)} of its {len(history.messages)} messages count. "
            "An export does not tell who is an admin, so name people under `authors` in --agent."
        )
    return heard


def keep_agent(study: Study, name: str, settings: Mapping[str, Any], strategy: str) -> None:
    from bot.service.history.choosing import save_agent

    path = save_agent(study.settings, name, settings, strategy)
    if not settings["channels"]:
        say("The export does not name its channel, so put its @name under `channels`.", aside=True)
    say(
        f"Wrote {path}\nWith the desk running, start it on paper with `signaldesk agent start {name}`.",
        aside=True,
    )
