import gc
import os
import socket
from datetime import UTC, datetime
from pathlib import Path

import pytest

from engine.clock import SimulatedClock
from engine.exchanges.registry import EXCHANGES
from engine.storage import Database
from sessions.models.servers import is_model_key

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait on a desk of their own."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    """Or every full collection would walk the large libraries that the tests have imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    real_connect, real_lookup = socket.socket.connect, socket.getaddrinfo

    def connect(self, address):
        assert not isinstance(address, tuple) or address[0] in LOOPBACK, f"a test reached for {address}"
        return real_connect(self, address)

    def lookup(host, *args, **kwargs):
        assert host in (*LOOPBACK, None), f"a test looked up {host}"
        return real_lookup(host, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket, "getaddrinfo", lookup)


@pytest.fixture(autouse=True)
def no_real_settings(monkeypatch, tmp_path):
    """A developer's own keys, home and .env never reach a test."""
    for name in list(os.environ):
        ours = name.startswith(("TELEGRAM_", "CC_", "ANTHROPIC_", "OPENAI_", "EXCHANGE_", "SIGNALDESK_"))
        ours = ours or name.partition("_")[0].lower() in EXCHANGES or is_model_key(name)
        if ours and name != "SIGNALDESK_TEST_DATA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SIGNALDESK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TELEGRAM_WEB_URL", "off")  # a child process has no guard on its sockets
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clock():
    return SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC))


@pytest.fixture
def db(clock):
    database = Database(None, clock)
    yield database
    database.close()


_REAL_DATA = Path(folder).resolve() if (folder := os.environ.get("SIGNALDESK_TEST_DATA")) else None


@pytest.fixture
def real_data():
    if _REAL_DATA is None:
        pytest.skip("SIGNALDESK_TEST_DATA is not set")
    return _REAL_DATA
