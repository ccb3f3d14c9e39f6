"""Bybit's answers, refusals and public data."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import ccxt.pro

from engine.clock import from_millis, to_millis
from engine.exchanges.common.client import Bare, Client, Failure, Levels, Listing, candle, reasons
from engine.exchanges.common.wire import Channel, Receiver, number
from engine.exchanges.venue import Reason, SymbolRules, Ticker
from engine.prices import Candle, Quote

WRONG_PARAMETER = 10001
_REASONS = reasons(
    {
        "rate_limit": (10006, 10018),
        "busy": (10429,),
        "clock": (10002,),
        "key": (10003, 10004, 10005, 10007, 10010, 33004),
        "balance": (110004, 110006, 110007, 110012, 110044, 110045),
        "filter": (110003, 110009, 110020, 110094, 30208, 30209),
        "price_passed": (110092, 110093),
        "duplicate": (10014, 110030, 110072),
        "not_found": (110001, 110008, 110010),
        "market_closed": (10029, 110074),
        "nothing_to_reduce": (110017,),
        "other": (WRONG_PARAMETER, 10008, 10024, 10027, 10028),
    }
)
_IN_PROGRESS = 110079
_INTERVALS = {"1m": "1", "5m": "5", "15m": "15", "1h": "60", "4h": "240", "1d": "D"}
_BUNDLE_LAST = re.compile(r"([A-Z]+)(10{3,})")
_BRACKETS = 5  # of ten conditional orders a symbol
_RATES_A_PAGE = 200


class _Ccxt(Bare, ccxt.pro.bybit):  # type: ignore[misc]
    def sign(self, path: str, api: list[str], method: str, params: Any) -> Any:
        request = super().sign(path, api, method, params)
        if method == "POST":
            request["headers"].pop("Referer", None)  # it names ccxt as the order's broker
        return request


class BybitClient(Client):
    library = _Ccxt
    credentials = ("apiKey", "secret")
    region_codes = (10009,)
    route_hold = 1
    advice = {  # noqa: RUF012
        110013: "Lower `leverage` in agent.md.",
        110090: "It is too large for its leverage. Lower `leverage` or `position_cost` in agent.md.",
        10024: "Bybit does not offer this product to your account or its region.",
    }

    @property
    def category(self) -> str:
        return "spot" if self.market == "spot" else "linear"

    async def pages(self, ask: Callable[..., Awaitable[Any]], path: str, **params: Any) -> list[Any]:
        found, cursor = [], None
        while True:
            page = await ask(path, category=self.category, cursor=cursor, **params)
            found += page["list"]
            if len(page["list"]) < params["limit"] or not (cursor := page.get("nextPageCursor")):
                return found

    async def quotes(self, listings: list[Listing]) -> list[Quote]:
        rows = await self._tickers(listings[0].name if len(listings) == 1 else None)
        return [quote for row in rows for quote in self._quote(row)]

    async def ticker(self, listing: Listing) -> Ticker:
        [row] = await self._tickers(listing.name)
        last = number(row["lastPrice"])
        bid, ask, mark = (
            number(row.get(key) or 0) or last for key in ("bid1Price", "ask1Price", "markPrice")
        )
        return Ticker(bid, ask, last, mark)

    async def order_book(self, listing: Listing, depth: int) -> tuple[Levels, Levels]:
        book = await self._market("orderbook", listing, limit=min(depth, 200))
        bids, asks = ([(number(price), number(size)) for price, size in book[side]] for side in "ba")
        return bids, asks

    async def candles(self, listing: Listing, interval: str, start: datetime, end: datetime) -> list[Candle]:
        await self.pace(0.02)
        period = {"start": start, "end": to_millis(end) - 1}
        page = await self._market("kline", listing, interval=_INTERVALS[interval], limit=1000, **period)
        return [candle(interval, *row[:6]) for row in page["list"]]

    async def funding_rate(self, listing: Listing) -> Decimal | None:
        [row] = await self._tickers(listing.name)
        return number(row["fundingRate"]) if row["fundingRate"] else None

    async def funding_rates(self, listing: Listing, start: datetime, end: datetime) -> dict[int, Decimal]:
        rates: dict[int, Decimal] = {}
        while start <= end:
            await self.pace(0.02)
            page = await self._market(
                "funding/history", listing, startTime=start, endTime=end, limit=_RATES_A_PAGE
            )
            rates |= {int(row["fundingRateTimestamp"]): number(row["fundingRate"]) for row in page["list"]}
            if len(page["list"]) < _RATES_A_PAGE:
                break
            end = from_millis(min(rates) - 1)
        return rates

    def price_socket(self, receiver: Receiver) -> Channel:
        return self.open_socket(self.ccxt.urls["api"]["ws"]["public"][self.category], receiver)

    def subscriptions(self, verb: str, names: list[str]) -> list[object]:
        topics = [f"tickers.{name}" for name in names]
        return [{"op": verb, "args": topics[at : at + 10]} for at in range(0, len(topics), 10)]

    def streamed(self, message: dict[str, Any]) -> list[Quote]:
        """After the first, a message holds only the fields that changed."""
        if not message.get("topic", "").startswith("tickers."):
            return []
        row = self._streamed[message["topic"]]
        row.update(message["data"])
        return self._quote(row)

    @cached_property
    def _streamed(self) -> dict[str, dict[str, Any]]:
        return defaultdict(dict)

    def _quote(self, row: Any) -> list[Quote]:
        return self.quote(*map(row.get, ("symbol", "lastPrice", "turnover24h", "prevPrice24h")))

    async def _market(self, path: str, listing: Listing, **params: Any) -> Any:
        return await self.public(f"v5/market/{path}", category=self.category, symbol=listing.name, **params)

    async def _tickers(self, name: str | None) -> Any:
        return (await self.public("v5/market/tickers", category=self.category, symbol=name))["list"]

    async def _time(self) -> int:
        return int((await self.public("v5/market/time"))["timeNano"]) // 1_000_000

    async def _listings(self, wanted: str | None) -> list[Listing]:
        """Only those that trade are listed unasked."""
        found: list[Listing] = []
        for status in (None, "Delivering", "Closed"):
            rows = await self.pages(self.public, "v5/market/instruments-info", status=status, limit=1000)
            offered = (row for row in rows if row.get("contractType", "LinearPerpetual") == "LinearPerpetual")
            found += (self._listing(row) for row in offered if row["quoteCoin"] == self.exchange.quote)
            if not wanted or self.market == "spot" or any(one.rules.symbol == wanted for one in found):
                break
        return found[::-1]  # of two with one name, the one that trades is kept

    def _listing(self, row: Any) -> Listing:
        lot, quote = row["lotSizeFilter"], self.exchange.quote
        base = row["symbol"].removesuffix(quote)
        if bundle := _BUNDLE_LAST.fullmatch(base):
            base = bundle[2] + bundle[1]
        ends = int(row.get("deliveryTime") or 0)
        rules = SymbolRules(
            symbol=base + quote,
            base=base,
            quote=quote,
            trading=row["status"] == "Trading",
            tick=number(row["priceFilter"]["tickSize"]),
            step=number(lot.get("qtyStep") or lot["basePrecision"]),
            min_quantity=number(lot.get("minOrderQty") or 0),
            max_quantity=number(lot.get("maxMktOrderQty") or lot.get("maxOrderQty") or 0) or None,
            min_notional=number(lot.get("minNotionalValue") or lot.get("minOrderAmt") or 0),
            buy_band=None,
            sell_band=None,
            band_covers_triggers=False,
            market_stop=True,
            max_brackets=_BRACKETS,
            delisted_at=from_millis(ends) if ends else None,
        )
        return Listing(rules, row["symbol"])

    def _use_demo(self) -> None:
        self.ccxt.enable_demo_trading(True)

    def _unwrap(self, body: Any) -> Any:
        if code := int(body["retCode"]):
            raise Failure(str(body["retMsg"]), code)
        return body["result"]

    def _reason(self, code: int, text: str) -> Reason | None:
        if code == WRONG_PARAMETER and "position idx" in text.lower():
            return "busy"  # the mode has changed, and is read again for the next order
        if code == WRONG_PARAMETER and "symbol invalid" in text.lower():
            return "market_closed"
        is_about_the_order = code // 1000 == 110 and code != _IN_PROGRESS
        return _REASONS.get(code, "other" if is_about_the_order else None)

    def _hold_seconds(self, failure: Failure) -> float:
        return 600 if "too frequent" in failure.text.lower() else super()._hold_seconds(failure)
