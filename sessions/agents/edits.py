"""Changes one thing in the text of an agent.md, and leaves the owner's comments and layout as they are."""

import json
import re
from collections.abc import Callable

from engine.errors import UserError
from engine.files import write_atomically
from engine.home import Home
from sessions.agents.config import Defaults, Definition
from sessions.agents.file import (
    FRONT_MATTER,
    MAX_AGENT_FILE_BYTES,
    parse_agent,
    read_agent_text,
    setting_key,
    validate_settings,
)


def edit_agent(home: Home, defaults: Defaults, name: str, change: Callable[[str], str]) -> Definition:
    """Saves the changed text only if it is valid."""
    path = home.agent_file(name)
    text = change(read_agent_text(path))
    if len(text.encode()) > MAX_AGENT_FILE_BYTES:
        raise UserError(f"agent.md would be over {MAX_AGENT_FILE_BYTES // 1000} kB. Shorten the strategy.")
    definition = parse_agent(text, name, defaults)
    write_atomically(path.resolve(), text, durable=True)
    return definition


def with_setting(text: str, key: str, typed: str) -> str:
    """`typed` is the value as the owner wrote it. What is saved is the value that it was read as."""
    key = setting_key(key)
    value = validate_settings({key: _pairs(typed) if key == "aliases" else typed.strip()}).model_dump(
        mode="json"
    )[key]
    entry = f"{key}: {as_written(value)}"
    match = FRONT_MATTER.match(text)
    if match is None:
        return f"---\n{entry}\n---\n{text}"
    lines = match["settings"].split("\n")[:-1]
    indent = next((_indent(line) for line in lines if line.strip() and not _is_comment(line)), "")
    own = re.compile(rf"{indent}{key.replace('_', '[ _-]')}\s*:", re.IGNORECASE)
    start = next((number for number, line in enumerate(lines) if own.match(line)), len(lines))
    end = start + 1
    for number in range(start + 1, len(lines)):
        line = lines[number]
        if line.strip() and not _is_comment(line):
            if _indent(line) == indent and not line.lstrip().startswith(("-", "]", "}")):
                break
            end = number + 1
    comments = [_comment(line) for line in lines[start:end]] or [""]
    lines[start:end] = [
        indent + entry + comments[0],
        *(indent + more.strip() for more in comments[1:] if more),
    ]
    return text[: match.start("settings")] + "\n".join([*lines, ""]) + text[match.end("settings") :]


def as_written(value: object) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w.-]+", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def with_strategy(text: str, strategy: str) -> str:
    match = FRONT_MATTER.match(text)
    settings = text[: match.end()].rstrip("\n") if match else "---\n---"
    return f"{settings}\n\n{strategy.strip()}\n"


def _pairs(typed: str) -> dict[str, str]:
    items = [] if typed.strip().lower() == "none" else filter(str.strip, re.split(r"[,;\n]", typed))
    pairs = [re.split(r"[:=]", item, maxsplit=1) for item in items]
    if any(len(pair) != 2 for pair in pairs):
        raise UserError("aliases: write them as `nickname: BTC`, with commas between them")
    return {nickname.strip(): symbol.strip() for nickname, symbol in pairs}


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _comment(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"|\'[^\']*\'', lambda quoted: "x" * len(quoted[0]), line)
    found = re.search(r"(?:^|\s+)#", unquoted)
    return line[found.start() :] if found else ""
