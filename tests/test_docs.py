"""The manual agrees with the code, and the code with the manual."""

import re
import shlex
from dataclasses import fields
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from bot.cli import build_app
from bot.locations import find_home
from bot.service.history.demo import run_demo
from bot.service.record.moment import open_record
from bot.settings import Settings
from bot.telegram.features import FEATURES
from engine.clock import SystemClock
from engine.home import Home
from engine.money import short
from engine.moved import MOVED
from sessions.agents.config import AgentConfig, Defaults
from sessions.agents.file import parse_agent
from sessions.choosing.results import Tuning
from sessions.replays.demo import demo_history, demo_series
from sessions.verdict.results import Verdict

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
GUIDE = sorted(DOCS.glob("guide/*.md"))
PACKAGES = ("bot", "sessions", "feeds", "engine")
_TOP = r"(?<![\w./-])(?:bot|sessions|feeds|engine|tests|benchmarks|deploy)"
_PATH = re.compile(rf"{_TOP}/[\w./-]*")
_DOTTED = re.compile(rf"(?:`|from |import |-m )({_TOP}(?:\.\w+)+)")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(page, heading=""):
    """The cells of each table row on the page, or under one of its headings."""
    text = text_of(DOCS / page)
    if heading:
        text = text.split(f"# {heading}\n")[1].partition("\n## ")[0]
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| ")]


def first_column(page, heading=""):
    return [name for row in rows(page, heading) for name in quoted(row[0])]


def defaults(page, heading=""):
    """(name, default) for each name in a table. The default is None where it is "not set"."""
    found = []
    for names, written, _ in rows(page, heading):
        if names := quoted(names):
            values = [None] if written.strip() == "not set" else quoted(written)
            found += zip(names, values * len(names) if len(values) == 1 else values, strict=True)
    return found


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page))


def member(module, dotted):
    return reduce(getattr, dotted.split("."), import_module(module))


@cache
def cli_commands():
    def walk(group, path):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from walk(command, f"{path}{name} ")
            elif not command.hidden:
                yield f"{path}{name}", command

    return dict(walk(typer.main.get_command(build_app()), ""))


def options_of(command):
    shown = (one for one in command.params if one.param_type_name == "option" and not one.hidden)
    return {max(one.opts + one.secondary_opts, key=len): one for one in shown}


@pytest.fixture(scope="module")
def worked_trade(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("demo"))
    run_demo(home, "demo", lambda share: None)
    with open_record(home, SystemClock(), None) as record:
        return record.ledger.get("T7")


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
    for target, heading in links(page):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.+)", text_of(linked).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_index_lists_every_page_and_every_picture_is_shown():
    indexed = {DOCS / target for target, _ in links(DOCS / "README.md")}
    assert indexed == {page for page in PAGES if page.name != "README.md"}
    linked = {(page.parent / target).resolve() for page in PAGES for target, _ in links(page)}
    assert set(DOCS.glob("images/*.png")) <= linked


def test_every_page_that_the_source_names_exists():
    files = [ROOT / ".env.example", ROOT / "Makefile", *ROOT.glob("deploy/[!.]*")]
    for folder in (*PACKAGES, "benchmarks", "tests"):
        files += (one for one in (ROOT / folder).rglob("*") if one.suffix in (".py", ".md", ".html"))
    named = {page for one in files for page in re.findall(r"docs/[\w/-]+\.md", text_of(one))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_guide_is_under_7000_words():
    assert 0 < sum(len(text_of(page).split()) for page in GUIDE) < 7000


def test_the_table_of_keys_has_each_key_once_with_its_default():
    listed, unset = defaults("reference/keys.md", "Keys"), AgentConfig()
    assert sorted(key for key, _ in listed) == sorted(AgentConfig.model_fields)
    assert {key for key, value in listed if value is None} == {
        key for key, value in unset if value in (None, (), {})
    }
    written = "".join(f"{key}: {value}\n" for key, value in listed if value)
    assert dict(parse_agent(f"---\n{written}---\n", "alpha", Defaults()).config) == dict(unset)


def test_the_table_of_templates_has_each_template():
    shipped = (one.stem for one in ROOT.glob("sessions/templates/*.md"))
    assert sorted(first_column("reference/keys.md", "Templates")) == sorted(shipped)


def test_the_table_of_settings_has_each_setting_once_with_its_default(monkeypatch):
    listed = [(name.lower(), value) for name, value in defaults("reference/settings.md")]
    assert sorted(name for name, _ in listed) == sorted(Settings.model_fields)
    monkeypatch.delenv("SIGNALDESK_HOME")
    written = {name: value for name, value in listed if value}
    unset = Settings(signaldesk_home=find_home().root)
    assert set(written) == {name for name, value in unset if value not in (None, ())}
    written["signaldesk_home"] = Path(written["signaldesk_home"]).expanduser().resolve()
    assert dict(Settings(**written)) == dict(unset)


def test_the_table_of_commands_has_each_command_with_its_options():
    shared, listed = dict(defaults("reference/commands.md", "The history options")), {}
    for usages, options, _ in rows("reference/commands.md", "Command line"):
        for usage in quoted(usages):
            name = re.match(r"[a-z -]+", usage)[0].strip()
            listed[name] = {*quoted(options), *(shared if "the history options" in options else ())}
    assert listed == {name: set(options_of(command)) for name, command in cli_commands().items()}
    replay = options_of(cli_commands()["replay"])
    assert shared == {name: str(replay[name].default) if replay[name].default else None for name in shared}


def test_the_table_of_telegram_commands_has_each_command_once():
    listed = [usage.split()[0] for usage in first_column("reference/telegram.md", "Commands")]
    assert sorted(listed) == sorted(f"/{name}" for feature in FEATURES for name in feature.commands)


def test_the_tables_of_json_have_each_field(worked_trade):
    assert sorted(first_column("reference/json.md", "Trade")) == sorted(worked_trade.as_trade())
    for heading, kind in (("Verdict", Verdict), ("Tune", Tuning)):
        assert sorted(first_column("reference/json.md", heading)) == sorted(one.name for one in fields(kind))


@every_page
def test_every_command_line_that_is_shown_can_be_typed(page):
    for line in re.findall(r"(?:^|`)signaldesk ([a-z][^`\n]*)", text_of(page), re.MULTILINE):
        words = shlex.split(line, comments=True)
        name = next((one for one in (" ".join(words[:2]), words[0]) if one in cli_commands()), None)
        if name or not line.startswith("is "):  # a sentence can begin with the project's name
            assert name, line
            flags = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert flags <= set(options_of(cli_commands()[name])), line


def test_the_guides_settings_and_telegram_commands_are_real():
    shown = [one for page in GUIDE for one in re.findall(r"`([^`\n]+)`", text_of(page))]
    settings = [one for one in shown if re.match(r"[a-z_]+: ", one)]
    assert settings
    for line in settings:
        parse_agent(f"---\n{line}\n---\n", "alpha", Defaults())
    typed = {one.split()[0][1:] for one in shown if one.startswith("/")} - {"newbot"}  # BotFather's
    assert typed <= {name for feature in FEATURES for name in feature.commands}


def test_every_message_in_the_troubleshooting_tables_is_one_that_the_desk_sends():
    source = "".join(text_of(one) for package in PACKAGES for one in (ROOT / package).rglob("*.py"))
    parts = [part.strip() for one in first_column("guide/troubleshooting.md") for part in one.split("…")]
    assert parts
    assert [part for part in parts if part not in source] == []


def test_the_worked_trade_is_the_demos(worked_trade):
    trade, page = worked_trade, text_of(DOCS / "guide/read-a-trade.md")
    posts = demo_history(demo_series()).messages
    (call,) = (post for post in posts if post.number == trade.source.post_id)
    (follow_up,) = (post for post in posts if post.reply_to == call.number)
    assert call.text in page and follow_up.text in page and f"{call.posted_at:%d %B at %H:%M}" in page

    table = rows("guide/read-a-trade.md", "The fills")[1:]
    fills = [*(("buy", one) for one in trade.entry_fills), *(("sell", one) for one in trade.exit_fills)]
    assert [[cell.strip() for cell in (at, *rest)] for at, _, *rest in table] == [
        [f"{one.at:%d %b %H:%M}", side, short(round(one.price, 2)), f"{one.quantity:.5f}", f"{one.fee:.3f}"]
        for side, one in fills
    ]

    size, risk, first = trade.size, trade.risk, trade.exit_fills[0]
    entry_fees = sum(one.fee for one in trade.entry_fills)
    figures = {
        "equity is {:,.0f}": risk * 100,
        "may lose {:.2f}": risk,
        "average is {:.3f}": trade.entry_price,
        "lies {:.2%} below": 1 - trade.initial_stop / trade.entry_price,
        "costs {:.2%} of": risk / size,
        "is therefore {:.2f}": size,
        "At {}x": trade.leverage,
        "ties up {:.2f}": size / trade.leverage,
        "banks {:.2f}": first.quantity * (first.price - trade.entry_price) - first.fee - entry_fees / 2,
        "bought for {:.2f}": trade.quantity * trade.entry_price,
        "sold for {:.2f}": trade.quantity * trade.exit_price,
        "After {:.2f} USDT of fees": trade.fees,
        "made **{:.2f}": trade.pnl(),
        "is {:.2%} of its size": trade.pnl() / size,
    }
    prose = " ".join(page.split())
    assert [said for words, figure in figures.items() if (said := words.format(figure)) not in prose] == []


def test_every_offered_name_imports():
    offered = [[quoted(cell) for cell in row] for row in rows("reference/python.md")[1:]]
    assert offered
    for (module,), names, _ in offered:
        assert names and module not in MOVED
        assert all(member(module, name) is not None for name in names)


def test_a_post_reaches_its_fill_through_at_most_eight_files():
    table = rows("contributing/architecture.md", "From a post to a fill")[1:]
    steps = [[quoted(cell) for cell in row] for row in table]
    files = [path for _, (path,), _, _ in steps]
    assert 0 < len(set(files)) == len(files) <= 8
    for _, (path,), (function,), _ in steps:
        module = path.removesuffix(".py").replace("/", ".")
        assert member(module, function).__module__ == module
