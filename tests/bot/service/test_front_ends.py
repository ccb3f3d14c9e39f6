"""Front ends parse and format. What the import rules cannot see in them is checked here."""

import ast
import inspect
import re
import tomllib
from dataclasses import is_dataclass
from pathlib import Path

import pytest

import bot
from bot.service import values
from bot.service.history import CANDLE_SOURCE, EXCHANGE_NAMES
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES

ROOT = Path(bot.__file__).parent.parent
FRONT_ENDS = ["bot.telegram", "bot.cli", "bot.mcp", "bot.bridge", "bot.web"]
SQL = re.compile(
    r"\b(SELECT|INSERT|DELETE FROM|UPDATE \w+ SET|WHERE|ORDER BY|PRAGMA|(CREATE|ALTER|DROP) TABLE)\b"
    r"|(?i:\bselect (\*|count\(|\w+(, \w+)* from \w+ where))"
)
PARTS = {
    *("db", "execute", "engine", "ledger", "workspace", "roster", "markets"),
    *("supervisor", "deciders", "runtime", "account_feed"),
}
# Each shares a module of the service with something that front ends may import.
BEHIND = {"Desk", "trade_rows", "search_dumps"}


def breaches(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and SQL.search(str(node.value)):
            yield node.value
        elif isinstance(node, ast.Attribute) and node.attr.lstrip("_") in PARTS:
            yield node.attr
        elif isinstance(node, ast.Attribute) and ast.unparse(node) == "sqlite3.connect":
            yield "sqlite3.connect"
        elif isinstance(node, ast.alias) and node.name in BEHIND:
            yield node.name


@pytest.mark.parametrize("package", FRONT_ENDS)
def test_no_front_end_holds_sql_or_reaches_behind_the_service(package):
    paths = list(ROOT.joinpath(*package.split(".")).rglob("*.py"))
    assert len(paths) > 3
    found = {path: list(breaches(path.read_text(encoding="utf-8"))) for path in paths}
    assert {path: what for path, what in found.items() if what} == {}


def test_no_page_template_holds_sql():
    texts = [path.read_text(encoding="utf-8") for path in (ROOT / "bot/web/templates").iterdir()]
    assert len(texts) > 10
    assert [found[0] for text in texts if (found := SQL.search(text))] == []


def test_the_import_rules_hold_all_five():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (rule,) = (one for one in contracts if one.get("source_modules") == FRONT_ENDS)
    assert {"engine", "feeds", "sessions"} <= set(rule["forbidden_modules"])


def test_the_classes_handed_to_front_ends_are_data_or_errors():
    classes = {name: one for name, one in vars(values).items() if inspect.isclass(one)}
    assert len(classes) > 10
    others = {
        name
        for name, one in classes.items()
        if not (is_dataclass(one) or issubclass(one, Exception | tuple) or hasattr(one, "model_fields"))
    }
    assert others == {"Agent"}  # read for its name, state and settings; PARTS keeps its workspace closed


@pytest.mark.parametrize(
    "source",
    [
        'f"SELECT id FROM {table}"',
        '"select * from executors"',
        "sqlite3.connect(home.database)",
        "desk._db",
        "record.ledger.active()",
        "desk.agent(name).workspace",
        "from bot.service.desk import Desk",
    ],
)
def test_a_breach_is_noticed(source):
    assert list(breaches(source))


def test_no_currency_or_exchange_is_written_out():
    paths = [path for path in (ROOT / "bot").rglob("*") if path.suffix in (".py", ".html")]
    assert [path for path in paths if re.search("USDT|Binance", path.read_text(encoding="utf-8"))] == []
    assert EXCHANGES[DEFAULT_EXCHANGE].title == CANDLE_SOURCE
    assert EXCHANGE_NAMES.replace(" or", ",").split(", ") == list(EXCHANGES)
