"""A throwaway home for scripts, as apart from the developer's own settings as a test's is."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager

import pytest

_OURS = ("TELEGRAM_", "CC_", "ANTHROPIC_", "OPENAI_", "BINANCE_", "EXCHANGE_", "SIGNALDESK_")


@contextmanager
def scratch_home(*, keep=False):
    folder = tempfile.mkdtemp(prefix="signaldesk-")
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(_OURS)]:
                patch.delenv(name)
            patch.setenv("SIGNALDESK_HOME", os.path.join(folder, "home"))
            patch.setenv("TELEGRAM_WEB_URL", "off")
            patch.chdir(folder)
            yield patch
    finally:
        if keep:
            print(f"Kept {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)
