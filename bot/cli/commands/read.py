"""Shows what the rules reader makes of posts."""

import json
import sys
from typing import TYPE_CHECKING

import typer

from bot.cli.output import JsonFlag, print_json, say
from engine.errors import UserError
from engine.money import exact
from feeds.posts import MAX_POST_CHARS

if TYPE_CHECKING:
    from feeds.reader import Action, Call, Reading

app = typer.Typer()
_MAX_LINE_BYTES = 2**21


@app.command("read")
def read_posts(as_json: JsonFlag = False) -> None:
    """Show what the built-in rules make of a post.

    It reads standard input, one post a line: {"text": "SOL long 150 sl 146"}. A reply adds "reply_to_text".
    """
    from feeds.reader import read

    for number, line in enumerate(iter(lambda: sys.stdin.buffer.readline(_MAX_LINE_BYTES), b""), 1):
        if not line.strip():
            continue
        reading = read(*_post(number, line))
        if as_json:
            print_json(_as_json(reading))
            continue
        say(reading.kind)
        for side in reading.closes_all:
            say(f"  close every {side}")
        for call in reading.closes:
            say(f"  close {call.symbol} {call.side or ''}".rstrip())
        for text in (*map(_call_in_words, reading.calls), *map(_action_in_words, reading.actions)):
            say(f"  {text}")


def _as_json(reading: "Reading") -> dict[str, object]:
    def calls(listed: tuple["Call", ...]) -> list[dict[str, object]]:
        keys = ("symbol", "side", "entry", "stop", "targets", "entries")
        return [{key: getattr(call, key) for key in keys} for call in listed]

    def given(**values: object) -> dict[str, object]:
        return {key: value for key, value in values.items() if value}

    actions = [
        {"action": one.action, "symbol": one.symbol}
        | given(stop=one.stop, percent=one.percent, targets=one.targets)
        for one in reading.actions
    ]
    closes = given(closes=calls(reading.closes), closes_all=reading.closes_all) if reading.entries else {}
    return {"kind": reading.kind, "calls": calls(reading.calls), **closes, "actions": actions}


def _call_in_words(call: "Call") -> str:
    levels = {"entry": call.entries, "stop": [call.stop] if call.stop else [], "targets": call.targets}
    shown = (f"{name} {' '.join(map(exact, prices))}" for name, prices in levels.items() if prices)
    timing = ["at market"] * call.at_market + ["breakout"] * call.breakout
    return ", ".join([f"{call.symbol} {call.side or ''}".strip(), *timing, *shown])


def _action_in_words(action: "Action") -> str:
    if action.stop:
        words = f"move the stop to {action.stop if action.stop == 'entry' else exact(action.stop)}"
    elif action.percent:
        words = f"close {exact(action.percent)}%"
    elif action.targets:
        words = f"set the targets to {' '.join(map(exact, action.targets))}"
    else:
        words = "cancel the entries that wait"
    return f"{action.symbol}: {words}" if action.symbol else words


def _post(number: int, line: bytes) -> tuple[str, str | None]:
    too_long = f"Line {number}: a post is at most {MAX_POST_CHARS:,} characters."
    if len(line) == _MAX_LINE_BYTES:
        raise UserError(too_long)
    try:
        post = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(f'Line {number} is not UTF-8 JSON. Give one {{"text": "…"}} on each line.') from error
    match post:
        case {"text": str(text)} if isinstance(parent := post.get("reply_to_text"), str | None):
            if max(len(text), len(parent or "")) > MAX_POST_CHARS:
                raise UserError(too_long)
            return text, parent
    raise UserError(
        f'Line {number} needs a "text" string, and "reply_to_text" must be one too if it is given.'
    )
