"""Reads agent.md: settings as YAML front matter, then the strategy as Markdown."""

import difflib
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from engine.errors import UserError
from engine.home import Home
from sessions.agents.config import AgentConfig, Defaults, Definition
from sessions.agents.misreadings import IsTraded, check_aliases, check_coin_comments, check_number

MAX_AGENT_FILE_BYTES = 200_000
# Blank lines and a title may stand above the settings.
FRONT_MATTER = re.compile(
    r"\A(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*-{3,}[ \t]*\n(?P<settings>.*?)^[ \t]*-{3,}[ \t]*(?:\n|\Z)",
    re.DOTALL | re.MULTILINE,
)
_NAME = re.compile(r"[^\W_][\w.-]{0,39}")
# YAML reserves @, but nobody thinks to quote a channel's name. Its wide form stands in while YAML reads.
_BARE_CHANNEL = re.compile(r"(?<=[\s\[,])@(?=\w)")
_WIDE_AT = "\uff20"
# Strategies quote posts that have these lines. Left out of the settings, each is at its most careful.
_POSTS_WORDS = ("entries", "leverage", "costs")
_OWN_WORDS = "|".join(key for key in AgentConfig.model_fields if key not in _POSTS_WORDS)
_SETTING_LINE = re.compile(rf"^[ \t]*({_OWN_WORDS})[ \t]*[:=]", re.MULTILINE)
_LISTS = ("channels", "authors", "symbols", "extra_symbols", "exclude_symbols")
# `key: value`, `key = value` or `a_key 5`, also as a heading, a list item or a table row, and in bold.
_LIKE_A_SETTING = re.compile(
    r"(?:[-*+•>|{#`\"'\s]|\d{1,2}[.)]\s)*+"
    r"(?P<key>[a-z]+_\w+(?= +[$\d][\d.,%]*\s*$)|[a-z][\w -]{0,40}+(?=[*`\"'\s]*+[:=|]))"
    r"[*`\"'\s]*+[:=|]?(?P<value>.*)",
    re.IGNORECASE,
)
_UNLIKE_PROSE = {  # any word is valid for these
    "channels": r"\S*[@/\d].*",
    "authors": r"\S*[@\d].*",
    "model": r"[\w./]+-\S*\d\S*",
}
_ALSO_IN_POSTS = ("Market", "MARKET")  # as in a sample of the channel's posts
_CURLY_QUOTES = str.maketrans("“”‘’", "\"\"''")
_UNQUOTED = ("model_url", "model_key_name")  # a wrong value may hold a key
_OFF = ("null", "none", "off", "~")


class _PlainLoader(yaml.BaseLoader):
    key = ""  # of the setting being read

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        return str(super().construct_scalar(node)).replace(
            _WIDE_AT, "@" if self.key in ("channels", "authors") else ""
        )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        for name, value in self.construct_pairs(node, deep):
            if mapping[name] != value:
                raise UserError(f"{self.key}: {name[:60]!r} is set twice. Remove one of the two lines.")
            if value == "":
                raise UserError(f"{self.key}: {name[:60]!r} has no value. Give it one, or remove the line.")
            if (inner := _spelt_as_key(name)) in AgentConfig.model_fields:
                raise UserError(f"{inner} stands under {self.key}. Remove the spaces before it.")
        return mapping

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # A few lines of references to references unfold into gigabytes.
        if self.check_event(yaml.AliasEvent):
            raise UserError("a value cannot begin with *. Write it out, or put it in quotes.")
        return super().compose_node(parent, index)


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UserError(f"{name[:60]!r} cannot name an agent. Use up to 40 letters, digits, - and _.")
    return name


def read_agent_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_AGENT_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_AGENT_FILE_BYTES // 1000} kB. Shorten the strategy.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def check_agent_files(home: Home, defaults: Defaults) -> dict[str, str | None]:
    """Each agent of the home, with what is wrong with its file."""
    problems: dict[str, str | None] = {}
    for name in home.agent_names():
        try:
            agent_in_home(home, name, defaults)
            problems[name] = None
        except UserError as error:
            problems[name] = str(error)
    return problems


def agent_in_home(home: Home, name: str, defaults: Defaults) -> Definition:
    return read_agent(home.agent_file(name), check_name(name), defaults)


def read_agent(path: Path, name: str, defaults: Defaults | None) -> Definition:
    """With no defaults there is no whitelist to check, as in a replay, whose candles are its whitelist."""
    return replace(parse_agent(read_agent_text(path), name, defaults, where=str(path)), folder=path.parent)


def parse_agent(text: str, name: str, defaults: Defaults | None, where: str = "agent.md") -> Definition:
    try:
        if not text.strip():
            # A save that failed must not put the default limits in place of the owner's.
            raise UserError("the file is empty. Write settings between two lines of ---, or a strategy.")
        match = FRONT_MATTER.match(text)
        if _has_stray_settings(text, match):
            raise UserError("the settings must stand at the top, between two lines of ---")
        first_line = text.count("\n", 0, match.start("settings")) + 1 if match else 1
        is_traded = (defaults or Defaults()).allows
        config = validate_settings(_load(match["settings"], first_line, is_traded) if match else {})
        _check_together(config, defaults)
        check_aliases(config.aliases, is_traded)
        _check_strategy(text, match.end() if match else 0, config, is_traded)
    except UserError as error:
        raise UserError(f"{where}: {error}") from error
    return Definition(name, config, text[match.end() if match else 0 :].strip(), defaults or Defaults())


def setting_key(written: str) -> str:
    """The key that was meant, whatever its case; an unknown one names the nearest."""
    key = _spelt_as_key(written)
    if key not in AgentConfig.model_fields:
        nearest = difflib.get_close_matches(key, AgentConfig.model_fields, n=1, cutoff=0)[0]
        raise UserError(f"unknown key {written[:60]!r}. Did you mean {nearest!r}?")
    return key


def _spelt_as_key(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def _check_strategy(text: str, start: int, config: AgentConfig, is_traded: IsTraded) -> None:
    lines, above = text[start:].split("\n"), text.count("\n", 0, start)
    for number, line in enumerate(lines, 1):
        found = _LIKE_A_SETTING.match(line)
        if not found or (key := _spelt_as_key(found["key"])) not in AgentConfig.model_fields:
            continue
        if found["key"].strip() in _ALSO_IN_POSTS or (line.lstrip().startswith(">") and "_" not in key):
            continue
        if key in _POSTS_WORDS and (key not in config.model_fields_set or found["key"].strip() != key):
            continue
        value = found["value"].partition(" #")[0].strip(" \t\r\u00a0*`\"'|,}").removesuffix(".")
        if not value and key in _LISTS:
            value = ", ".join(
                item.strip("- \t") for item in takewhile(_is_list_item, lines[number : number + 50])
            )
        if _asks_for_change(key, value, config, is_traded):
            raise UserError(
                f"line {above + number} sets {key} in the strategy, where it would not hold. "
                "Move it to the top, between two lines of ---, or reword it."
            )


def _is_list_item(line: str) -> bool:
    return line.lstrip().startswith("- ")


def _asks_for_change(key: str, value: str, config: AgentConfig, is_traded: IsTraded) -> bool:
    """False for prose, such as `Market: avoid a thin one`, and for a setting that is only repeated."""
    try:
        asked = getattr(validate_settings({key: value}), key)
    except UserError:
        # Words may follow a limit that is only repeated.
        if re.match(rf"{re.escape(str(getattr(config, key)))} [^\d%]*$", value):
            return False
        # A limit counts even when it is badly written.
        return bool(re.match(r"[$-]?\s?\d", value) and ("_" in key or len(value.split()) <= 2))
    if key == "symbols" and (asked == "all" or not all(map(is_traded, asked or ()))):
        return False
    if not re.fullmatch(_UNLIKE_PROSE.get(key, ".*"), value):
        return False
    if key in _LISTS:
        return set(asked or ()) != set(getattr(config, key) or ())
    # On paper, a mention of another mode loses no limit.
    return bool(asked != getattr(config, key)) and (key, config.mode) != ("mode", "paper")


def _has_stray_settings(text: str, match: re.Match[str] | None) -> bool:
    """A setting that was taken for strategy would be a limit that does not hold."""
    if match is None:
        return bool(_SETTING_LINE.search(text.lower())) or text.lstrip().startswith("---")
    return bool(_SETTING_LINE.match(text[match.end() :].lstrip()))


def _load(settings: str, first_line: int, is_traded: IsTraded) -> dict[str, Any]:
    settings = settings.replace("\u00a0", " ").translate(_CURLY_QUOTES).expandtabs(2)
    settings = _BARE_CHANNEL.sub(_WIDE_AT, settings)
    try:
        # Every value stays text, so that YAML reads neither the coin ON as true nor 010 as 8.
        loader = _PlainLoader(settings)
        root = loader.get_single_node()
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise UserError("write one setting a line, as `key: value`, with a space after the colon")
        values: dict[str, Any] = {}
        for key_node, value_node in root.value if root else ():
            key = loader.key = setting_key(str(key_node.value))
            if key in ("symbols", "extra_symbols", "exclude_symbols", "aliases"):
                end = settings.find("\n", value_node.end_mark.index - 1)
                check_coin_comments(key, settings[key_node.start_mark.index : end], is_traded)
            if key in values:
                raise UserError(f"{key} is set twice. Remove one of the two lines.")
            values[key] = loader.construct_object(value_node, deep=True)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = f"line {first_line + mark.line}" if mark else "the front matter"
        raise UserError(
            f"{line} is not valid YAML ({error.problem}). Write settings as `key: value`."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError("the front matter is not valid YAML. Write settings as `key: value`.") from error
    return values


def validate_settings(values: dict[str, Any]) -> AgentConfig:
    for key, value in values.items():
        if value == "":
            raise UserError(f"{key} has no value. Give it one, or remove the line.")
        if isinstance(value, str):
            check_number(key, value)
        if isinstance(value, str) and value.lower() in _OFF:
            if key == "channels" and value.lower() in ("none", "off"):
                values[key] = []
            elif key != "require_source" and AgentConfig.model_fields[key].default is None:
                values[key] = None
    try:
        return AgentConfig.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key, message = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        shown = f" {values[key][:60]!r}" if isinstance(values[key], str) and key not in _UNQUOTED else ""
        raise UserError(f"{key}{shown}: {message.replace('Input should be', 'write')}") from error


def _check_together(config: AgentConfig, defaults: Defaults | None) -> None:
    named = config.symbols if isinstance(config.symbols, tuple) else ()
    if outside := [symbol for symbol in named if defaults and not defaults.allows(symbol)]:
        raise UserError(
            f"symbols: {', '.join(outside[:10])} is not in the whitelist. "
            "Add it to CC_SYMBOL_LIST, or remove it here."
        )
    if config.position_cost > config.capital:
        raise UserError(
            "position_cost is more than capital, so nothing could open. Lower it, or raise capital."
        )
    if config.leverage > 1 and config.market != "futures":
        raise UserError("leverage needs `market: futures`. Set that, or remove leverage.")
    if (config.model_input_price is None) != (config.model_output_price is None):
        raise UserError("set both model_input_price and model_output_price, or neither")
