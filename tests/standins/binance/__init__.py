"""A stateful Binance, spot and USD-M: `Exchange` keeps the books and `BinanceSimulator` serves them."""

from tests.standins.binance.exchange import KEY, SECRET, Exchange
from tests.standins.binance.faults import Fault
from tests.standins.binance.server import BinanceSimulator
from tests.standins.matching.direct import DirectSession
from tests.standins.matching.faults import ProcessKilled

__all__ = ["KEY", "SECRET", "BinanceSimulator", "DirectSession", "Exchange", "Fault", "ProcessKilled"]
