"""Dump and image files, wherever they are: loose in `dump`, or packed in a month's archive."""

import fcntl
import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from engine.errors import UserError
from engine.home import Home

FOLDERS = ("mcp", "images")
DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


def loose_path(home: Home, member: str) -> Path:
    """`member` is `mcp/NAME` or `images/NAME`, as in an archive."""
    return home.dumps.parent / member


def archive_folder(home: Home) -> Path:
    return home.dumps.with_name("archive")


def archive_path(home: Home, moment: str) -> Path:
    return archive_folder(home) / f"{moment[:7]}.zip"


def loose_names(home: Home, folder: str) -> Iterator[str]:
    """Hidden files are a file manager's, or writes in progress."""
    if loose_path(home, folder).is_dir():
        with os.scandir(loose_path(home, folder)) as entries:
            yield from (entry.name for entry in entries if not entry.name.startswith("."))


@contextmanager
def files_held_still(home: Home) -> Iterator[None]:
    """A backup must not look for a file while an archive run moves it."""
    folder = os.open(home.data, os.O_RDONLY)  # a lock file would need a home that can be written
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError("Another backup or archive run is in progress. Wait for it to end.") from error
        yield
    finally:
        os.close(folder)


@contextmanager
def written_whole(target: Path, partial: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it, and it has its name only once all of it is on disk."""
    try:
        with partial.open("wb") as file:
            partial.chmod(0o600)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class FileHashes:
    """Files are asked for in order of time, so one open archive is enough."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._archive: zipfile.ZipFile | None = None

    def sha256(self, folder: str, name: str, moment: str) -> str:
        """The hash, `none` or `unreadable`."""
        member = f"{folder}/{name}"
        try:
            try:
                content = loose_path(self._home, member).read_bytes()
            except FileNotFoundError:
                content = self._packed(archive_path(self._home, moment), member)
        except (FileNotFoundError, KeyError):
            return "none"
        except (OSError, *DAMAGED):
            return "unreadable"
        return hashlib.sha256(content).hexdigest()

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        self._archive = None

    def _packed(self, path: Path, member: str) -> bytes:
        # An archive run may have replaced the open one.
        if not self._archive or self._archive.filename != str(path) or member not in self._archive.NameToInfo:
            self.close()
            self._archive = zipfile.ZipFile(path)
        return self._archive.read(member)
