"""The Makefile's steps, with a stand-in for uv. `.ci/run` does the real install."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = """#!/bin/sh
echo "uv $*" >> steps
[ ! -e cut-short ] || { rm cut-short; kill -INT 0; }
printf '#!/bin/sh\\necho "signaldesk $*" >> steps' > .venv/bin/signaldesk
chmod +x .venv/bin/signaldesk
"""


@pytest.fixture
def clone(tmp_path):
    root = tmp_path / "a clone"
    for folder in ("deploy", "tools", "bot"):
        (root / folder).mkdir(parents=True)
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "deploy/install-venv"):
        shutil.copy(ROOT / name, root / name)
    (root / "bot/app.py").touch()
    (root / "tools/uv").write_text(UV)
    (root / "tools/uv").chmod(0o755)
    return root


def make(clone, target, python=sys.executable):
    """Its exit code, and the programs that it ran."""
    (clone / "steps").write_text("")
    done = subprocess.run(
        ["make", target, f"PYTHON={python}"],
        cwd=clone,
        env={"PATH": f"{clone / 'tools'}:{os.environ['PATH']}"},
        start_new_session=True,
        # A suite that was started in the background ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        check=False,
    )
    return done.returncode, (clone / "steps").read_text().splitlines()


@pytest.mark.parametrize("target", ["demo", "run"])
def test_the_pinned_versions_are_installed_once_and_compiled(clone, target):
    code, (install, program) = make(clone, target)
    assert (code, program) == (0, f"signaldesk {target}")
    assert "-c constraints.txt" in install and "reinstall" not in install
    assert list(clone.glob("bot/__pycache__/app.*.pyc"))
    assert make(clone, "init") == (0, ["signaldesk init"])


def test_an_install_that_was_cut_short_is_done_again_whole(clone):
    (clone / "cut-short").touch()
    code, steps = make(clone, "demo")
    assert code != 0 and len(steps) == 1
    half_a_pip = next(clone.glob(".venv/lib/*/site-packages")) / "pip"
    half_a_pip.mkdir()
    code, (install, program) = make(clone, "demo")
    assert (code, program) == (0, "signaldesk demo")
    assert "--force-reinstall" in install and not half_a_pip.exists()


def test_a_python_that_is_missing_or_unfit_is_passed_over_or_named(clone, capfd):
    code, steps = make(clone, "init", python="false python2.0")
    assert code != 0 and steps == [] and not (clone / ".venv").exists()
    assert "needs Python 3.11 to 3.14" in capfd.readouterr().err
    assert make(clone, "init", python=f"false python2.0 {sys.executable}")[0] == 0
