"""Finds the home and the .env files. It imports little, so that quick commands stay quick."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from engine.errors import UserError
from engine.home import Home

MAX_ENV_BYTES = 100_000
_QUOTES = "\"'`“”„‘’«»"


def env_lines(path: Path) -> list[Binding]:
    """Their original texts, joined, are the file."""
    try:
        if not path.is_file():
            return []
        if path.stat().st_size > MAX_ENV_BYTES:
            raise UserError(f"{path} is over {MAX_ENV_BYTES // 1000} kB, so it is not a settings file.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return list(parse_stream(io.StringIO(text)))


def bare(value: str | None) -> str:
    """Without the quotes that an editor has curled, or that Docker's --env-file passes on."""
    text = (value or "").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES else text


def read_env(path: Path) -> dict[str, str]:
    """The keys that have a value, in capitals."""
    return {line.key.upper(): value for line in env_lines(path) if line.key and (value := bare(line.value))}


def written_home() -> str | None:
    return bare(os.environ.get("SIGNALDESK_HOME")) or read_env(Path(".env")).get("SIGNALDESK_HOME")


def find_home() -> Home:
    # Read as it stands, $HOME would name a new folder, and the desk would start empty.
    written = re.sub(r"^\$(HOME\b|\{HOME\})", "~", written_home() or "~/signaldesk")
    folder = os.path.expanduser(written)
    if folder.startswith(("~", "$")):
        raise UserError("SIGNALDESK_HOME: write the folder's path in full, or begin it with ~/.")
    return Home(Path(folder).resolve())


def env_files(home: Home) -> list[Path]:
    """The one that wins comes first."""
    return list(dict.fromkeys((Path.cwd() / ".env", home.env_file)))


@contextmanager
def writing(path: Path, fix: str = " Check SIGNALDESK_HOME.") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.{fix}") from error
