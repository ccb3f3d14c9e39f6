"""Front ends parse and format. What the import rules cannot see in them is checked here."""

import ast
import re
from pathlib import Path

import pytest

import bot

BOT = Path(bot.__file__).parent
FRONT_ENDS = [*BOT.glob("telegram/**/*.py"), BOT / "bridge/methods.py", BOT / "web/viewer.py"]
SQL = re.compile(r"\b(SELECT|INSERT|DELETE FROM|UPDATE \w+ SET|WHERE|PRAGMA)\b")
PARTS = {
    "db",
    "engine",
    "workspace",
    "roster",
    "markets",
    "supervisor",
    "deciders",
    "runtime",
    "account_feed",
}
# Each shares a module with a value that front ends may import.
CLASSES = {"Desk", "Database", "Guards", "Directives", "Sessions", "TickLog", "Dumps", "Reruns"}


def breaches(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and SQL.search(str(node.value)):
            yield node.value
        elif isinstance(node, ast.Attribute) and node.attr.lstrip("_") in PARTS:
            yield node.attr
        elif isinstance(node, ast.alias) and node.name in CLASSES:
            yield node.name


def test_no_front_end_holds_sql_or_reaches_behind_the_service():
    assert len(FRONT_ENDS) > 30
    found = {path: list(breaches(path.read_text(encoding="utf-8"))) for path in FRONT_ENDS}
    assert {path: what for path, what in found.items() if what} == {}


@pytest.mark.parametrize(
    "source",
    [
        'f"SELECT id FROM {table}"',
        "desk._db",
        "desk.agent(name).workspace",
        "from bot.service.desk import Desk",
    ],
)
def test_a_breach_is_noticed(source):
    assert list(breaches(source))
