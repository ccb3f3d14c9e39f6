"""Puts each status on disk, with its images, before anyone is shown it."""

import asyncio
import hashlib
import json
import os
from dataclasses import dataclass
from io import BytesIO
from itertools import count

from engine.files import write_atomically
from engine.home import Home
from engine.storage import Database

DRAFT = ".draft"  # the newest dump, until it is recorded


@dataclass(frozen=True, slots=True)
class Picture:
    id: str  # of the stored blob


@dataclass(frozen=True, slots=True)
class Document:
    """Markdown, and the images that belong at given offsets in it."""

    text: str
    images: tuple[tuple[int, str], ...] = ()

    def parts(self) -> list[str | Picture]:
        parts: list[str | Picture] = []
        start = 0
        for offset, image in self.images:
            parts += [self.text[start:offset], Picture(image)]
            start = offset
        return [part for part in (*parts, self.text[start:]) if isinstance(part, Picture) or part.strip()]


@dataclass(frozen=True, slots=True)
class Dump:
    id: int
    name: str
    document: Document


def image_name(image: str) -> str:
    return f"{image[:32]}.png"


class Dumps:
    def __init__(self, db: Database, home: Home | None, *, durable: bool = True) -> None:
        """With no home, a status is kept in the database alone."""
        self._db = db
        self._home = home
        self._folder = home.dumps if home else None
        self._durable = durable

    async def write(self, agent: str, tick_id: int | None, document: Document) -> Dump:
        """Raises OSError when it cannot be written, and then the status must not be used."""
        for _, image in document.images:
            await self._write_image(image)
        now, content = self._db.clock.now(), document.text.encode()
        name = self._free_name(f"{now:%Y-%m-%dT%H:%M}")
        # Named only once it is recorded, so that a crash leaves no file that the chain does not know.
        self._write_draft(content)
        with self._db.transaction():
            dump_id = self._db.insert(
                "dumps",
                name=name,
                agent=agent,
                tick_id=tick_id,
                at=now,
                images=document.images,
                text=document.text,
            )
            facts = {"dump_id": dump_id, "tick_id": tick_id, "name": name}
            images = [image_name(image) for _, image in document.images]
            self._db.record("dump", agent, **facts, sha256=hashlib.sha256(content).hexdigest(), images=images)
        if self._folder:
            (self._folder / DRAFT).rename(self._folder / name)
        return Dump(dump_id, name, document)

    def recover(self) -> None:
        """Finishes the one write that a crash can have left between its record and its name."""
        newest = self._db.row("SELECT name, text FROM dumps ORDER BY id DESC LIMIT 1")
        if self._folder and (self._folder / DRAFT).exists():
            if newest and not (path := self._folder / newest["name"]).exists():
                write_atomically(path, newest["text"], durable=True)
            (self._folder / DRAFT).unlink()

    def get(self, dump_id: int) -> Dump:
        row = self._db.row("SELECT * FROM dumps WHERE id = ?", dump_id)
        if row is None:
            raise KeyError(dump_id)
        images = tuple((offset, image) for offset, image in json.loads(row["images"]))
        return Dump(dump_id, row["name"], Document(row["text"], images))

    def _free_name(self, minute: str) -> str:
        sql = "SELECT count(*) FROM dumps WHERE name >= ?1 AND name < ?1 || '~'"
        numbers = count(self._db.value(sql, minute) + 1)
        names = (f"{minute}.md" if number == 1 else f"{minute}_{number:03}.md" for number in numbers)
        return next(name for name in names if not self._taken(name))

    def _taken(self, name: str) -> bool:
        on_disk = self._folder is not None and (self._folder / name).exists()
        return on_disk or self._db.row("SELECT 1 FROM dumps WHERE name = ?", name) is not None

    def _write_draft(self, content: bytes) -> None:
        if (folder := self._folder) is None:
            return
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / DRAFT).open("wb") as file:
            file.write(content)
            if self._durable:
                file.flush()
                os.fsync(file.fileno())

    async def _write_image(self, image: str) -> None:
        if self._home is None or (path := self._home.images / image_name(image)).exists():
            return
        png = await asyncio.to_thread(_as_png, self._db.blob(image))
        if not path.exists():
            # Recorded first, so that a crash leaves no file that the chain does not cover.
            self._db.record("image", name=path.name, blob=image, sha256=hashlib.sha256(png).hexdigest())
            write_atomically(path, png, durable=self._durable)


def _as_png(content: bytes) -> bytes:
    from PIL import Image

    with Image.open(BytesIO(content)) as image:
        if image.format == "PNG":
            return content
        output = BytesIO()
        image.save(output, "PNG", compress_level=1)
        return output.getvalue()
