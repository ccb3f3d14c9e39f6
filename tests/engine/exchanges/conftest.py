import pytest

from tests.engine.live.rig import Rig
from tests.standins.exchanges import STAND_INS

NEWER = [name for name in STAND_INS if name != "binance"]


def _rig(name):
    rig = Rig("futures", name)
    yield rig
    rig.db.close()


@pytest.fixture(params=STAND_INS)
def rig(request):
    yield from _rig(request.param)


@pytest.fixture(params=NEWER)
def newer(request):
    yield from _rig(request.param)


@pytest.fixture
def bybit():
    yield from _rig("bybit")


@pytest.fixture
def okx():
    yield from _rig("okx")


@pytest.fixture
def hyperliquid():
    yield from _rig("hyperliquid")
