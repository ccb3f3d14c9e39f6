"""The settings as set-up goes on: what was written before, and each answer, saved once it is accepted."""

from collections.abc import Awaitable, Callable

from bot.locations import bare, find_home, writing
from bot.settings import ENVIRONMENT, Settings, Written, parse_settings, written_settings
from bot.setup.env_file import make_private, save_value
from bot.setup.terminal import Dialogue
from engine.errors import UserError

Check = Callable[[Settings], Awaitable[str]]
TYPED = "your answer"
# A bad value of these is asked for again. Any other bad value ends the set-up before it begins.
_ASKED = (
    "TELEGRAM_BOT_TOKEN",
    "ANTHROPIC_API_KEY",
    "CC_TELEGRAM_API_ID",
    "CC_TELEGRAM_API_HASH",
    "CC_TELEGRAM_CHANNEL",
)


class Answers:
    def __init__(self, dialogue: Dialogue) -> None:
        self.home = find_home()
        self.path = self.home.env_file
        self.input_ended = False
        self._dialogue = dialogue
        self.written = written_settings(self.home)
        self._accepted = {key: one for key, one in self.written.items() if key not in _ASKED}
        self.settings = parse_settings(self.home, self._accepted)
        with writing(self.home.root):
            self.home.create()
            make_private(self.path)

    @property
    def from_environment(self) -> list[str]:
        return [key for key, one in self._accepted.items() if one.origin == ENVIRONMENT]

    async def settle(
        self,
        key: str,
        question: str,
        check: Check | None = None,
        *,
        secret: bool = False,
        optional: bool = False,
        afresh: bool = False,
        keep: bool = True,
    ) -> bool:
        """Uses what is written, or asks until an answer passes. False when the owner leaves it out."""
        candidate = None if afresh else self.written.get(key)
        while not (candidate and await self._passes(key, candidate, check)):
            try:
                typed = bare(self._dialogue.ask(question, secret=secret))
            except EOFError:
                # After a refusal, going on without the value would hide that it was refused.
                if not optional or candidate:
                    raise
                typed, self.input_ended = "", True
            if typed:
                candidate = Written(typed, TYPED)
            elif optional:
                return False
        if candidate.origin == TYPED and keep:
            self.save(key, candidate.value)
        elif keep:
            self._accept(key, candidate)
        else:
            self.settings = parse_settings(self.home, self._accepted | {key: candidate})
        return True

    def save(self, key: str, value: str) -> None:
        """An empty value unsets the key."""
        save_value(self.path, key, value)
        self.written = written_settings(self.home)
        self._accept(key, Written(value, str(self.path)))
        winner = self.written.get(key)
        if winner and winner.value != value:
            self._dialogue.tell(
                f"Warning: {key} is saved in {self.path}, but the value in {winner.origin} overrides it. "
                "Remove that one before you run the desk."
            )

    def _accept(self, key: str, written: Written) -> None:
        self._accepted = {name: one for name, one in (self._accepted | {key: written}).items() if one.value}
        self.settings = parse_settings(self.home, self._accepted)

    async def _passes(self, key: str, candidate: Written, check: Check | None) -> bool:
        if candidate.origin != TYPED:
            self._dialogue.tell(f"Found {key} in {candidate.origin}.")
        try:
            settings = parse_settings(self.home, self._accepted | {key: candidate})
            if check:
                self._dialogue.tell(await check(settings))
        except UserError as error:
            self._dialogue.tell(str(error))
            return False
        return True
