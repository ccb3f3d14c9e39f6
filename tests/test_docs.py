"""What the manual says of the source is there."""

import re
from functools import reduce
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

from engine.moved import MOVED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_TOP = r"(?<![\w./-])(?:bot|sessions|feeds|engine|tests|benchmarks|deploy)"
_PATH = re.compile(rf"{_TOP}/[\w./-]*")
_DOTTED = re.compile(rf"(?:`|from |import |-m )({_TOP}(?:\.\w+)+)")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def quoted_by_cell(page, row_start):
    rows = [line for line in text_of(ROOT / "docs" / page).splitlines() if re.match(row_start, line)]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row.split("|")[1:-1]] for row in rows]


def member(module, dotted):
    return reduce(getattr, dotted.split("."), import_module(module))


@every_page
def test_every_source_path_exists(page):
    paths = [path.rstrip(".") for path in _PATH.findall(text_of(page)) if "NAME" not in path]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@every_page
def test_every_module_is_named_by_todays_path(page):
    # The page on old paths gives one as its example.
    text = text_of(page).partition("## Programs written for")[0]
    for name in _DOTTED.findall(text):
        if "NAME" not in name:
            assert not any(f"{name}.".startswith(f"{old}.") for old in MOVED), name
            resolve_name(name)


@every_page
def test_every_link_leads_to_a_file_and_its_heading(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.+)", text_of(linked).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_offered_name_imports():
    offered = quoted_by_cell("python.md", r"\| `")
    assert offered
    for (module,), names, _ in offered:
        assert names and module not in MOVED
        assert all(member(module, name) is not None for name in names)


def test_a_post_reaches_its_fill_through_at_most_eight_files():
    steps = quoted_by_cell("architecture.md", r"\| \d+ \|")
    files = [path for _, (path,), _, _ in steps]
    assert 0 < len(set(files)) == len(files) <= 8
    for _, (path,), (function,), _ in steps:
        module = path.removesuffix(".py").replace("/", ".")
        assert member(module, function).__module__ == module
