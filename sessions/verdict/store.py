"""Verdicts as JSON files in a home, and other results on shelves of the same kind."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from engine.errors import UserError
from engine.files import write_atomically
from engine.home import Home
from engine.storage import to_json
from sessions.verdict.results import Verdict

Result = TypeVar("Result")
_MADE_AT = "%Y%m%d-%H%M%S"


@dataclass(frozen=True)
class Shelf(Generic[Result]):
    """A file's stem is its result's id, which begins with the time when it was made."""

    form: type[Result]
    noun: str
    command: str  # that makes one

    def save(self, home: Home, result: Result, made_at: datetime) -> Path:
        text = to_json(result)
        path = self.path(home, _id(text, made_at))
        try:
            write_atomically(path, text)
        except OSError as error:
            raise UserError(
                f"{path.parent} cannot be written: {error.strerror}. Check the folder."
            ) from error
        return path

    def ids(self, home: Home) -> list[str]:
        """Newest first."""
        return sorted((path.stem for path in self._folder(home).glob("*.json")), reverse=True)

    def load(self, home: Home, result_id: str) -> Result:
        if result_id not in self.ids(home):
            raise UserError(
                f"There is no {self.noun} {result_id[:40]!r}. `signaldesk {self.command}` makes one."
            )
        path = self.path(home, result_id)
        try:
            return self._reader.validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise UserError(f"{path} cannot be read as a {self.noun}. Delete it, and ask again.") from error

    def path(self, home: Home, result_id: str) -> Path:
        return self._folder(home) / f"{result_id}.json"

    def _folder(self, home: Home) -> Path:
        return home.root / "dump" / f"{self.noun}s"

    @cached_property
    def _reader(self) -> TypeAdapter[Result]:
        return TypeAdapter(self.form)


VERDICTS = Shelf(Verdict, "verdict", "verdict")


def verdict_id(verdict: Verdict) -> str:
    return _id(to_json(verdict), verdict.made_at)


def time_in(result_id: str) -> datetime | None:
    """None for a file that its owner has renamed."""
    try:
        return datetime.strptime(result_id[:15], _MADE_AT).replace(tzinfo=UTC)
    except ValueError:
        return None


def save_verdict(home: Home, verdict: Verdict) -> Path:
    return VERDICTS.save(home, verdict, verdict.made_at)


def list_verdicts(home: Home) -> list[str]:
    return VERDICTS.ids(home)


def load_verdict(home: Home, verdict_id: str) -> Verdict:
    return VERDICTS.load(home, verdict_id)


def _id(text: str, made_at: datetime) -> str:
    return f"{made_at:{_MADE_AT}}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
