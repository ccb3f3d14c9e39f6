"""A program written against a release finds every module, name and argument where it was."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from engine.moved import MOVED

KEPT = sorted(Path(__file__).with_name("names").glob("*.txt"))


def broken(module, entry):
    dotted, _, arguments = entry.removesuffix(")").partition("(")
    found = module
    for part in dotted.split("."):
        if not hasattr(found, part):
            return not any(part in inspect.get_annotations(one) for one in getattr(found, "__mro__", ()))
        found = getattr(found, part)
    if "(" not in entry:
        return False
    parameters = [
        one for name, one in inspect.signature(found).parameters.items() if name not in ("self", "cls")
    ]
    then = list(filter(None, arguments.split(",")))
    in_order, named = [name for name in then if name[0] != "*"], {name.lstrip("*") for name in then}
    positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    by_name = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    required = {one.name for one in by_name if one.default is one.empty}
    return positional[: len(in_order)] != in_order or not required <= named <= {one.name for one in by_name}


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_every_released_name_is_still_there_with_its_arguments(path):
    lost = []
    for name, *entries in map(str.split, path.read_text(encoding="utf-8").splitlines()):
        module = import_module(name)
        lost += [f"{name}:{entry}" for entry in entries if broken(module, entry)]
    assert lost == []


def test_an_old_path_is_the_same_module_and_not_a_copy():
    for old, new in MOVED.items():
        assert ":" in old or import_module(old) is import_module(new)


@pytest.mark.parametrize(
    "statement",
    [
        "from engine.gate import Engine",
        "import engine.binance.spot; engine.binance.spot.BinanceSpot",
        "from sessions import story_text",
        "from feeds.reader.turns import Turn",
        "from bot.supervisor import Supervisor",
    ],
)
def test_an_old_path_works_as_a_programs_first_import(statement):
    assert subprocess.run([sys.executable, "-c", statement], check=False).returncode == 0
