"""Names the lines of a .env that dotenv would drop or misread, and saves a value. No message quotes one."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path

from bot.locations import bare, env_lines, writing
from engine.errors import UserError
from engine.files import write_atomically

_HEADER = "# signaldesk's settings; docs/reference/settings.md lists them all. Keep this file private.\n"
_ENVIRONMENT_ONLY = ("SIGNALDESK_DEBUG", "SIGNALDESK_TEST_DATA")
_ASSIGNMENT = re.compile(r"""([^=]*=[ \t]*)("[^"]*"|'[^']*'|.*?)([ \t]+#.*)?\s*""")


def checked_values(path: Path, known: Collection[str], *, shared: bool) -> dict[str, str]:
    """Other programs may use a `shared` file, so fewer of its keys are taken for misspellings of ours."""
    values: dict[str, str] = {}
    above = None
    for line in (line for line in env_lines(path) if line.key or line.error):
        key, value, text = (line.key or "").upper(), bare(line.value), line.original.string.lstrip()
        gap = line.original.string.removesuffix(text).count("\n")
        problem = None
        if line.value is not None and "\n" in line.value and _named(line.value, known):
            problem = "a quote is not closed, so it swallows the settings below. Close it."
        elif text.startswith((";", "//")) or (key in _ENVIRONMENT_ONLY and line.value is not None):
            pass
        elif line.value is None:  # a title passes, but not what may be part of a setting
            if _named(text, known):
                problem = "write it as KEY=value, with any quote closed."
            elif above and not gap and re.fullmatch(r"[\w@$-][^=]*", text):
                problem = f"this is not KEY=value. Join it to {above} on one line, or begin it with #."
        elif key not in known:
            problem = _misspelling(key, known, shared=shared)
        elif value and values.setdefault(key, value) != value:
            problem = f"{key} is set twice, to different values. Remove one of the two lines."
        elif key != "SIGNALDESK_HOME" and re.match(r".*\$[{(]|\$[A-Z]+_[A-Z_]+$", line.value):
            problem = f"{key} refers to a variable, and none is expanded here. Write the value itself."
        elif key == "CC_SYMBOL_LIST" and re.search(r"=[^\"']*\s#[A-Z0-9]{2,}\b", text):
            problem = (
                "a # after a space starts a comment, which would drop that coin. Write the coins without #."
            )
        if problem:
            raise UserError(f"{path}, line {line.original.line + gap}: {problem}")
        above = line.key if key in known else None
    return values


def save_value(path: Path, key: str, value: str) -> None:
    """Keeps every other line and every comment, and leaves the file readable by its owner alone."""
    if not re.fullmatch(r"[\w:,.@/+=-]*", value):
        value = "'" + re.sub(r"([\\'])", r"\\\1", value) + "'"
    texts, found = [], False
    for line in env_lines(path):
        text = line.original.string
        if (line.key or "").upper() == key and (parts := _ASSIGNMENT.fullmatch(text)):
            comment = f" {parts[2]}" if parts[2].startswith("#") and not line.value else ""
            text, found = f"{parts[1]}{value}{comment}{parts[3] or ''}\n", True
        texts.append(text)
    kept = "".join(texts) or _HEADER
    _write(path, kept if found else kept.removesuffix("\n") + f"\n{key}={value}\n")


def make_private(path: Path) -> None:
    """Creates the file if it is missing."""
    if not path.exists():
        _write(path, _HEADER)
    elif path.stat().st_mode & 0o077:
        path.chmod(0o600)


def _write(path: Path, text: str) -> None:
    with writing(path):
        write_atomically(path.resolve(), text, durable=True)


def _named(text: str, known: Collection[str]) -> list[str]:
    return [word for word in re.findall(r"\w+", text.upper(), re.ASCII) if word in known]


def _misspelling(key: str, known: Collection[str], *, shared: bool) -> str | None:
    cutoff = 0 if key.startswith("SIGNALDESK_") else 0.75 if key.startswith(("CC_", "TELEGRAM_")) else 0.9
    nearest = [] if shared else [name for name in (f"SIGNALDESK_{key}", f"CC_{key}") if name in known]
    nearest += _named(key, known) + difflib.get_close_matches(key[:60], known, n=1, cutoff=cutoff)
    shown = f" {key}" if re.fullmatch(r"[A-Z_-]{1,60}", key) else ""
    return f"unknown key{shown}. Did you mean {nearest[0]}?" if nearest else None
