"""Pages and pictures of one channel that were read before, so that a reading resumes and repeats cheaply."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from feeds.preview.page import Page, Part

log = logging.getLogger(__name__)
_SHORTEST_LIFE = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class _Kept:
    page: Page
    good_until: datetime


_KEPT = TypeAdapter(_Kept)


class PageCache:
    """A page's file is named for the numbers it covers, since the edges of pages move with each new post."""

    def __init__(self, folder: Path, now: datetime) -> None:
        self._folder = folder
        self._now = now
        names = (path.stem.partition("-") for path in folder.glob("*.json"))
        self._spans = {
            (int(low), int(high)) for low, _, high in names if low.isdecimal() and high.isdecimal()
        }

    def before(self, number: int) -> Page | None:
        for span in sorted(span for span in self._spans if span[0] < number <= span[1]):
            try:
                kept = _KEPT.validate_json(self._page_file(span).read_bytes())
                if kept.good_until > self._now:
                    return kept.page.up_to(number)
                self._page_file(span).unlink()
            except (OSError, ValidationError) as error:
                log.warning("A cached page is read afresh: %s", type(error).__name__)
            self._spans.remove(span)
        return None

    def keep(self, page: Page, before: int) -> None:
        """For as long as its posts were old: young posts are the ones that get edited and deleted."""
        if page.blocks:
            life = max(_SHORTEST_LIFE, self._now - page.blocks[-1].posted_at)
            content = _KEPT.dump_json(_Kept(page, self._now + life))
            self._write(self._page_file((page.blocks[0].number, before)), content)

    def picture(self, part: Part) -> bytes | None:
        path = self._picture_file(part)
        return path.read_bytes() if path.is_file() else None

    def keep_picture(self, part: Part, content: bytes) -> None:
        self._write(self._picture_file(part), content)

    def _page_file(self, span: tuple[int, int]) -> Path:
        return self._folder / f"{span[0]}-{span[1]}.json"

    def _picture_file(self, part: Part) -> Path:
        return self._folder / "pictures" / f"{part.number}-{part.picture_id[:30]}"

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (unfinished := path.with_suffix(".part")).write_bytes(content)
            unfinished.replace(path)
        except OSError as error:
            log.warning("%s is not cached: %s", path, error.strerror)
