"""Verdicts as JSON files in a home."""

import hashlib
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from engine.errors import UserError
from engine.files import write_atomically
from engine.home import Home
from engine.storage import to_json
from sessions.verdict.results import Verdict


def verdict_id(verdict: Verdict) -> str:
    return f"{verdict.made_at:%Y%m%d-%H%M%S}-{hashlib.sha256(to_json(verdict).encode()).hexdigest()[:8]}"


def save_verdict(home: Home, verdict: Verdict) -> Path:
    """The file's stem is the verdict's id."""
    path = _folder(home) / f"{verdict_id(verdict)}.json"
    try:
        write_atomically(path, to_json(verdict))
    except OSError as error:
        raise UserError(f"{path.parent} cannot be written: {error.strerror}. Check the folder.") from error
    return path


def list_verdicts(home: Home) -> list[str]:
    """Ids, newest first."""
    return sorted((path.stem for path in _folder(home).glob("*.json")), reverse=True)


def load_verdict(home: Home, verdict_id: str) -> Verdict:
    if verdict_id not in list_verdicts(home):
        raise UserError(f"There is no verdict {verdict_id[:40]!r}. `signaldesk verdict` makes one.")
    path = _folder(home) / f"{verdict_id}.json"
    try:
        return TypeAdapter(Verdict).validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise UserError(f"{path} cannot be read as a verdict. Delete it, and ask again.") from error


def _folder(home: Home) -> Path:
    return home.root / "dump" / "verdicts"
