"""The symbols on offer and their filters. A test may change any field of a `Listing`."""

from dataclasses import dataclass
from decimal import Decimal

from tests.standins.binance.wire import text
from tests.standins.matching import prices

# coin: price, then (tick, step, minimum notional) on spot and on futures
COINS = {
    "BTC": ("60000", "0.01 0.00001 5", "0.1 0.001 50"),
    "ETH": ("3000", "0.01 0.0001 5", "0.01 0.001 20"),
    "SOL": ("150", "0.01 0.001 5", "0.01 0.01 5"),
    "BNB": ("600", "0.01 0.001 5", "0.01 0.01 5"),
    "ZEC": ("250", "0.01 0.001 5", "0.01 0.001 5"),
    "NEAR": ("2.5", "0.001 0.1 5", "0.001 1 5"),
    "DOGE": ("0.2", "0.00001 1 1", "0.00001 1 5"),
    "POL": ("0.25", "0.0001 0.1 5", "0.00001 1 5"),
    "TRX": ("0.3", "0.0001 0.1 5", "0.00001 1 5"),
    "HBAR": ("0.16", "0.00001 1 5", "0.00001 1 5"),
    "PENGU": ("0.02", "0.000001 1 5", "0.000001 1 5"),
    "PUMP": ("0.004", "0.000001 1 5", "0.000001 1 5"),
    "HYPE": ("40", None, "0.001 0.01 5"),
    "FARTCOIN": ("0.8", None, "0.0001 0.1 5"),
    "PEPE": ("0.00001", "0.00000001 1 1", None),
    "1000PEPE": ("0.01", None, "0.0000001 1 5"),
}


@dataclass
class Listing(prices.Listing):
    @property
    def base(self):
        return self.symbol.removesuffix("USDT")

    def entry(self, market):
        lot = {"minQty": text(self.step), "maxQty": text(self.max_quantity), "stepSize": text(self.step)}
        fields, filters = self._spot(lot) if market == "spot" else self._futures(lot)
        filters |= {
            "PRICE_FILTER": {"minPrice": text(self.tick), "maxPrice": "1000000", "tickSize": text(self.tick)},
            "LOT_SIZE": lot,
        }
        return {
            "symbol": self.symbol,
            "status": self.status,
            "baseAsset": self.base,
            "quoteAsset": "USDT",
            "filters": [{"filterType": kind, **values} for kind, values in filters.items()],
            **fields,
        }

    def _spot(self, lot):
        types = ["LIMIT", "LIMIT_MAKER", "MARKET", "STOP_LOSS_LIMIT"] + ["STOP_LOSS"] * self.market_stop
        return {"orderTypes": types, "ocoAllowed": True, "isSpotTradingAllowed": True}, {
            "MARKET_LOT_SIZE": lot | {"minQty": text(0), "stepSize": text(0)},
            "NOTIONAL": {"minNotional": text(self.min_notional), "applyMinToMarket": True, "avgPriceMins": 5},
            "PERCENT_PRICE_BY_SIDE": {
                "bidMultiplierDown": str(self.buy_band[0]),
                "bidMultiplierUp": str(self.buy_band[1]),
                "askMultiplierDown": str(self.sell_band[0]),
                "askMultiplierUp": str(self.sell_band[1]),
            },
            "MAX_NUM_ORDER_LISTS": {"maxNumOrderLists": 20},
            "MAX_NUM_ALGO_ORDERS": {"maxNumAlgoOrders": self.max_stops},
        }

    def _futures(self, lot):
        types = ["LIMIT", "MARKET", "STOP_MARKET", "TAKE_PROFIT_MARKET"]
        contract = {"contractType": "PERPETUAL", "marginAsset": "USDT", "deliveryDate": self.delivery_date}
        return {"orderTypes": types, **contract}, {
            "MARKET_LOT_SIZE": lot,
            "MIN_NOTIONAL": {"notional": str(self.min_notional)},
            "PERCENT_PRICE": {
                "multiplierDown": str(self.sell_band[0]),
                "multiplierUp": str(self.buy_band[1]),
            },
        } | ({} if self.max_stops == 200 else {"MAX_NUM_ALGO_ORDERS": {"limit": self.max_stops}})


def new_listing(market, symbol, *filters, **fields):
    band = (Decimal("0.95"), Decimal("1.05"))
    defaults = {} if market == "spot" else {"max_stops": 200, "buy_band": band, "sell_band": band}
    return Listing(symbol, *filters, **defaults | fields)


def default_listings(market):
    for coin, (price, spot, futures) in COINS.items():
        if filters := spot if market == "spot" else futures:
            yield new_listing(market, coin + "USDT", *map(Decimal, filters.split())), Decimal(price)
