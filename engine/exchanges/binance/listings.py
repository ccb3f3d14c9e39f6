"""Reads Binance's list of symbols and their filters."""

from decimal import Decimal
from typing import Any

from engine.clock import from_millis
from engine.exchanges.binance.client import BinanceClient, number, readable
from engine.exchanges.venue import SymbolRules
from engine.prices import Market
from engine.symbols import QUOTE

# Futures allows 200 across all symbols. One symbol keeps to what ten targets and a moving stop need.
_DEFAULT_STOPS = {"spot": 5, "futures": 24}
_NEVER_DELIVERED = 4_102_444_800_000  # a perpetual's date lies in 2100 until it is to be delisted


async def load_rules(
    client: BinanceClient, market: Market, symbol: str | None = None
) -> dict[str, SymbolRules]:
    """Every USDT symbol, also those that are not trading now. Spot's long list can be narrowed to one."""
    narrowed = {"symbol": symbol, "showPermissionSets": "false"} if market == "spot" else {}
    reply = await client.public("exchangeInfo", version="", **narrowed)
    with readable():
        entries = (entry for entry in reply["symbols"] if entry["symbol"].endswith(QUOTE))
        return {entry["symbol"]: parse_rules(entry, market) for entry in entries}


def parse_rules(entry: dict[str, Any], market: Market) -> SymbolRules:
    filters = {item["filterType"]: item for item in entry.get("filters", [])}

    def value(kind: str, field: str) -> Decimal:
        return number(filters.get(kind, {}).get(field, 0))

    def band(side: str) -> tuple[Decimal, Decimal] | None:
        low = value("PERCENT_PRICE_BY_SIDE", f"{side}MultiplierDown") or value(
            "PERCENT_PRICE", "multiplierDown"
        )
        high = value("PERCENT_PRICE_BY_SIDE", f"{side}MultiplierUp") or value("PERCENT_PRICE", "multiplierUp")
        return (low, high) if high else None

    spot = market == "spot"
    lots = ("LOT_SIZE", "MARKET_LOT_SIZE")
    stops = value("MAX_NUM_ALGO_ORDERS", "maxNumAlgoOrders" if spot else "limit") or _DEFAULT_STOPS[market]
    # A spot target rests as a limit order. A futures target counts against the same allowance as its stop.
    brackets = min(stops, value("MAX_NUM_ORDER_LISTS", "maxNumOrderLists") or stops) if spot else stops // 2
    delivery = int(entry.get("deliveryDate") or _NEVER_DELIVERED)
    offered = entry.get("isSpotTradingAllowed", True) and "PERPETUAL" in entry.get(
        "contractType", "PERPETUAL"
    )
    return SymbolRules(
        symbol=entry["symbol"],
        base=entry.get("baseAsset", entry["symbol"].removesuffix(QUOTE)),
        quote=QUOTE,
        trading=entry.get("status", "TRADING") == "TRADING" and offered,
        tick=value("PRICE_FILTER", "tickSize"),
        step=value("LOT_SIZE", "stepSize"),
        min_quantity=max(value(lot, "minQty") for lot in lots),
        max_quantity=min(filter(None, (value(lot, "maxQty") for lot in lots)), default=None),
        min_notional=value("NOTIONAL", "minNotional")
        or value("MIN_NOTIONAL", "minNotional" if spot else "notional"),
        buy_band=band("bid"),
        sell_band=band("ask"),
        band_covers_triggers=spot,
        market_stop=not spot or "STOP_LOSS" in entry.get("orderTypes", ()),
        max_brackets=int(brackets) if entry.get("ocoAllowed", True) else 0,
        delisted_at=from_millis(delivery) if delivery < _NEVER_DELIVERED else None,
    )
