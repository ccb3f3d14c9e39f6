"""What a model wrote in a tick, read from its stored replies: also from one that was never acted on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from engine.storage import Database, to_json

Kind = Literal["thinking", "text", "request"]


@dataclass(frozen=True, slots=True)
class Passage:
    kind: Kind
    text: str  # of a request: the tool's name and its arguments, as far as they were written


def transcript(db: Database, tick_id: int) -> list[Passage]:
    """In the order written. It takes the form of every provider, and needs the library of none."""
    sql = "SELECT response FROM model_calls WHERE tick_id = ? AND status < 300 ORDER BY id"
    return [one for row in db.rows(sql, tick_id) for one in passages(row["response"] or b"")]


def passages(response: bytes) -> list[Passage]:
    try:
        found = list(_read(json.loads(response)))
    except (ValueError, RecursionError):
        found = [("text", response.decode(errors="replace"))]
    # JSON can spell half a character, which cannot be stored.
    return [Passage(kind, text.encode(errors="replace").decode()) for kind, text in found if text.strip()]


def words(said: list[Passage], kind: Kind) -> str:
    return "\n\n".join(one.text for one in said if one.kind == kind)


def _read(node: object) -> Iterator[tuple[Kind, str]]:
    match node:
        case list():
            for part in node:
                yield from _read(part)
        case {"thinking": str(text)} | {"type": "summary_text" | "reasoning_text", "text": str(text)}:
            yield "thinking", text
        case str(text) | {"text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            yield "text", text
        case {"name": name, "input": args} | {"name": name, "arguments": args}:
            yield "request", f"{name} {args if isinstance(args, str) else to_json(args)}"
        case dict():
            thought = node.get("reasoning_content") or node.get("reasoning")
            if isinstance(thought, str):
                yield "thinking", thought
            for key in (
                "choices",
                "message",
                "output",
                "summary",
                "content",
                "refusal",
                "tool_calls",
                "function",
            ):
                yield from _read(node.get(key))
