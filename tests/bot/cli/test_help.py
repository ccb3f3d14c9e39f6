import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bot.cli import build_app
from bot.cli.help import GROUPS
from bot.cli.output import say_how_to_call
from tests.rigs import home

APP = build_app()


def command(line, **env):
    return CliRunner().invoke(APP, line.split(), env=env, prog_name="signaldesk")


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help_gives_each_command_one_whole_line_under_its_purpose(flag):
    shown = {}
    for section in CliRunner().invoke(APP, [flag], terminal_width=78).stdout.split("\n\n")[3:-1]:
        title, *lines = section.splitlines()
        shown[title.removesuffix(":")] = tuple(line.split()[0] for line in lines)
        assert all(line.endswith(".") and not line.endswith("...") for line in lines)
    assert shown == GROUPS
    assert sorted(sum(shown.values(), ())) == sorted(typer.main.get_command(APP).commands)


def test_help_loads_no_slow_library():
    program = [sys.executable, "-X", "importtime", "-m", "bot", "--help"]
    imports = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"rich", "pydantic", "numpy", "aiohttp", "aiogram", "ccxt", "importlib.metadata"}


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert command("--version").stdout == f"signaldesk {project['version']}\n"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("verdct", "verdict"),
        ("STATUS", "status"),
        ("start alpha", "agent start"),
        ("verify", "audit verify"),
        ("archiv", "archive"),
        ("help", "--help"),
    ],
)
def test_an_unknown_command_names_the_likely_one(typed, meant):
    result = command(typed)
    assert result.exit_code == 2
    assert f"Did you mean `signaldesk {meant}`?" in result.stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "offered", "left_out"),
    [
        ("ver", "verdict", "view"),
        ("verdict --sa", "--save-agent", "--json"),
        ("agent start al", "alpha", "beta"),
        ("verdict --live b", "beta", "alpha"),
    ],
)
def test_tab_completes_commands_options_and_agents(shell, line, offered, left_out):
    for name in ("alpha", "beta"):
        home().agent_file(name).parent.mkdir(parents=True)
        home().agent_file(name).touch()
    words = f"signaldesk {line}"
    found = command(
        "",
        _SIGNALDESK_COMPLETE=f"complete_{shell}",
        COMP_WORDS=words,
        COMP_CWORD=str(len(line.split())),
        _TYPER_COMPLETE_ARGS=words,
        _TYPER_COMPLETE_FISH_ACTION="get-args",
    ).stdout
    assert offered in found and left_out not in found


def test_a_shell_that_cannot_find_the_program_is_told_how(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "my desk" / "bin"
    folder.mkdir(parents=True)
    (folder / "activate").touch()
    (folder / "signaldesk").touch(0o755)
    monkeypatch.setattr(sys, "prefix", str(folder.parent))
    monkeypatch.setenv("PATH", str(folder))
    say_how_to_call()
    assert capsys.readouterr().out == ""
    monkeypatch.setenv("PATH", str(tmp_path))
    say_how_to_call()
    assert capsys.readouterr().out.endswith(f"source '{folder}/activate'\n")
