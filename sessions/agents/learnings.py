"""learnings.md: the lessons that an agent carries across sessions. The owner may edit the file by hand."""

import re
from dataclasses import dataclass
from pathlib import Path

from engine.errors import Refusal, UserError
from engine.files import write_atomically
from engine.secrets import scrub
from engine.storage import Database
from sessions.agents.file import read_agent_text
from sessions.views.markdown import inline

MAX_LESSONS = 20
MAX_LESSON_CHARS = 500
_TITLE = "# Learnings\n\n"
_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])(?:\s+|$)")
_HEADING_OR_RULE = re.compile(r"\s*(#+(\s.*)?|[-=_*]{3,}\s*)")
_ESCAPE = re.compile(r"\\([\\`*\[\]<>|&~_])")


@dataclass(frozen=True, slots=True)
class _Lesson:
    text: str
    lines: range


class Learnings:
    def __init__(self, db: Database, agent: str, path: Path | None) -> None:
        """With no path they are kept in memory."""
        self._db = db
        self._agent = agent
        self._path = path
        self._unsaved = _TITLE

    def all(self) -> list[str]:
        """Oldest first. Raises UserError when the file cannot be read."""
        return [lesson.text for lesson in _parse(self._lines())][-MAX_LESSONS:]

    def add(self, text: str) -> None:
        """The oldest lesson makes room, and stays in the event log."""
        text, lines = checked_lesson(text), self._lines()
        lessons = _parse(lines)
        if text in (lesson.text for lesson in lessons):
            return
        dropped = lessons[: max(0, len(lessons) + 1 - MAX_LESSONS)]
        for lesson in reversed(dropped):
            del lines[lesson.lines.start : lesson.lines.stop]
        self._save([*lines, f"- {inline(text)}"], text, [lesson.text for lesson in dropped])

    def replace(self, old: str, new: str | None) -> None:
        """None deletes it. A lesson is named by its text, since its place changes as others come and go."""
        new, lines = None if new is None else checked_lesson(new), self._lines()
        lesson = next((lesson for lesson in _parse(lines) if lesson.text == old), None)
        if lesson is None:
            raise UserError("That lesson is no longer there.")
        lines[lesson.lines.start : lesson.lines.stop] = [f"- {inline(new)}"] if new else []
        self._save(lines, new, [old])

    def _lines(self) -> list[str]:
        text = read_agent_text(self._path) if self._path and self._path.exists() else self._unsaved
        return text.removesuffix("\n").split("\n")

    def _save(self, lines: list[str], added: str | None, removed: list[str]) -> None:
        with self._db.transaction():
            self._db.record("learnings_changed", self._agent, added=added, removed=removed)
            if self._path:
                write_atomically(self._path, "\n".join([*lines, ""]), durable=True)
            else:
                self._unsaved = "\n".join([*lines, ""])


def checked_lesson(text: str) -> str:
    lesson = scrub(" ".join(text.split()))
    if not 0 < len(lesson) <= MAX_LESSON_CHARS:
        raise Refusal(f"A lesson is 1 to {MAX_LESSON_CHARS} characters")
    return lesson


def _parse(lines: list[str]) -> list[_Lesson]:
    """Each list item or plain line is a lesson, and an indented line continues the one above."""
    lessons: list[_Lesson] = []
    for number, line in enumerate(lines):
        bullet = _BULLET.match(line)
        text = _ESCAPE.sub(r"\1", " ".join(line[bullet.end() if bullet else 0 :].split()))
        if not text or _HEADING_OR_RULE.fullmatch(line):
            continue
        if not bullet and line[0].isspace() and lessons and lessons[-1].lines.stop == number:
            above = lessons.pop()
            lessons.append(_Lesson(f"{above.text} {text}", range(above.lines.start, number + 1)))
        else:
            lessons.append(_Lesson(text, range(number, number + 1)))
    return lessons
