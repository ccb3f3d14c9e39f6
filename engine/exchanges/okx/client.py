"""OKX's answers, refusals and public data."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import ccxt.pro

from engine.clock import from_millis, to_millis
from engine.exchanges.common.client import Bare, Client, Failure, Levels, Listing, candle, reasons
from engine.exchanges.common.wire import Channel, Receiver, number
from engine.exchanges.venue import Reason, SymbolRules, Ticker
from engine.money import ZERO
from engine.prices import INTERVALS, Candle, Quote

PAGE = 100
_REASONS = reasons(
    {
        "rate_limit": (50011, 50061, 51113),
        "clock": (50036, 50102),
        "key": (50100, 50101, *range(50103, 50108), *range(50110, 50115), 50119, 50120, 50123),
        "balance": (51008, 51119, 51127, 51131),
        "filter": (51006, 51020, 51121, 51137, 51138, 51202, 51203),
        "price_passed": range(51277, 51281),
        "duplicate": (51011, 51016, 51065),
        "not_found": (51400, 51401, 51402, 51603),
        "market_closed": (51001, 51022, 51027, 51028, 51030),
        "nothing_to_reduce": (51023, 51112, 51169, 51170),
        "other": (50000, 50002, 50007, 50009, 50014, 50015, 50027),
    }
)
_UNDECIDED = (51054, 51149, 51410, 51412)  # timed out, or still being cancelled
_EXPIRES_AFTER_MILLIS = 5000
_BARS = {"1h": "1H", "4h": "4H", "1d": "1Dutc"}
_CANDLES_A_PAGE = 300
_RECENT_CANDLES = 1400  # of the 1,440 that the faster route holds
_BRACKETS = 5  # OKX allows fifty, but each leg is read on its own, at ten a second


class _Ccxt(Bare, ccxt.pro.okx):  # type: ignore[misc]
    def sign(self, path: str, api: list[str], method: str, params: Any) -> Any:
        request = super().sign(path, api, method, params)
        if (method, path) == ("POST", "trade/order"):
            request["headers"]["expTime"] = str(self.nonce() + _EXPIRES_AFTER_MILLIS)
        return request


class OkxClient(Client):
    library = _Ccxt
    credentials = ("apiKey", "secret", "password")
    region_codes = (50121,)
    route_hold = 2
    advice = {  # noqa: RUF012
        50101: "A demo key needs `mode: demo`, and a live key `mode: live`.",
        50119: "The desk uses www.okx.com, where a key from one of OKX's regional sites does not work.",
        51004: "The position is too large for its leverage. Lower `leverage` or `position_cost` in agent.md.",
        51010: "In OKX's trading settings, set Account mode to Futures.",
        51155: "OKX does not offer this market to your account's region.",
        59102: "Lower `leverage` in agent.md.",
    }

    @property
    def kind(self) -> str:
        return "SPOT" if self.market == "spot" else "SWAP"

    async def quotes(self, listings: list[Listing]) -> list[Quote]:
        if len(listings) == 1:
            return self._quotes(await self.public("market/ticker", instId=listings[0].name))
        return self._quotes(await self.public("market/tickers", instType=self.kind))

    async def ticker(self, listing: Listing) -> Ticker:
        [row] = await self.public("market/ticker", instId=listing.name)
        last = number(row["last"])
        return Ticker(number(row["bidPx"] or 0) or last, number(row["askPx"] or 0) or last, last, last)

    async def order_book(self, listing: Listing, depth: int) -> tuple[Levels, Levels]:
        [book] = await self.public("market/books", instId=listing.name, sz=min(depth, 400))
        bids, asks = (
            [(number(row[0]), number(row[1]) * listing.coins) for row in book[side]]
            for side in ("bids", "asks")
        )
        return bids, asks

    async def candles(self, listing: Listing, interval: str, start: datetime, end: datetime) -> list[Candle]:
        await self.pace(0.15)
        count = min(_CANDLES_A_PAGE, (end - start) // INTERVALS[interval] + 1)
        is_recent = (self.clock.now() - end) // INTERVALS[interval] + count < _RECENT_CANDLES
        path = "market/candles" if is_recent else "market/history-candles"
        page = await self.public(
            path, instId=listing.name, bar=_BARS.get(interval, interval), after=end, limit=count
        )
        return [candle(interval, *row[:5], row[5 if self.market == "spot" else 6]) for row in page]

    async def funding_rate(self, listing: Listing) -> Decimal | None:
        [row] = await self.public("public/funding-rate", instId=listing.name)
        return number(row["fundingRate"]) if row["fundingRate"] else None

    async def funding_rates(self, listing: Listing, start: datetime, end: datetime) -> dict[int, Decimal]:
        rates: dict[int, Decimal] = {}
        before = to_millis(end) + 1
        while before > to_millis(start):
            await self.pace(0.25 if rates else 0)
            page = await self.public(
                "public/funding-rate-history", instId=listing.name, after=before, limit=PAGE
            )
            rates |= {
                int(row["fundingTime"]): number(row["realizedRate"] or row["fundingRate"]) for row in page
            }
            if len(page) < PAGE:
                break
            before = min(rates)
        return rates

    def price_socket(self, receiver: Receiver) -> Channel:
        return self.open_socket(self.ccxt.get_url("tickers", "public"), receiver)

    def subscriptions(self, verb: str, names: list[str]) -> list[object]:
        return [{"op": verb, "args": [{"channel": "tickers", "instId": name} for name in names]}]

    def streamed(self, message: dict[str, Any]) -> list[Quote]:
        return self._quotes(message.get("data", ()))

    def _quotes(self, rows: Any) -> list[Quote]:
        """A contract's volume is given in coins, and spot's in the quote currency."""
        found = []
        for row in rows:
            turnover = number(row["volCcy24h"] or 0) * (
                1 if self.market == "spot" else number(row["last"] or 0)
            )
            found += self.quote(row["instId"], row["last"], turnover, row["open24h"])
        return found

    async def _time(self) -> str:
        return str((await self.public("public/time"))[0]["ts"])

    async def _listings(self, wanted: str | None) -> list[Listing]:
        rows = await self.public("public/instruments", instType=self.kind)
        ours = (row for row in rows if row["instId"].split("-")[1:2] == [self.exchange.quote])
        return [self._listing(row) for row in ours if row["state"] != "preopen"]

    def _listing(self, row: Any) -> Listing:
        base, quote = row["instId"].split("-")[:2]
        coins = Decimal(1) if self.market == "spot" else number(row["ctVal"]) * number(row["ctMult"] or 1)
        largest = ("maxLmtSz",) if self.market == "spot" else ("maxLmtSz", "maxMktSz", "maxStopSz")
        rules = SymbolRules(
            symbol=base + quote,
            base=base,
            quote=quote,
            trading=row["state"] == "live",
            tick=number(row["tickSz"]),
            step=number(row["lotSz"]) * coins,
            min_quantity=number(row["minSz"]) * coins,
            max_quantity=min((number(row[key]) * coins for key in largest if row.get(key)), default=None),
            min_notional=ZERO,
            buy_band=None,
            sell_band=None,
            band_covers_triggers=False,
            market_stop=True,
            max_brackets=_BRACKETS,
            delisted_at=from_millis(int(row["expTime"])) if row.get("expTime") else None,
        )
        return Listing(rules, row["instId"], coins)

    def _unwrap(self, body: Any) -> Any:
        """An order's own code lies inside the answer, whose code then says only that something failed."""
        for row in body.get("data") or ():
            if isinstance(row, dict) and int(row.get("sCode") or 0):
                raise Failure(str(row["sMsg"]), int(row["sCode"]))
        if code := int(body["code"]):
            raise Failure(str(body["msg"]), code)
        return body["data"]

    def _reason(self, code: int, text: str) -> Reason | None:
        if code == 51000 and "posSide" in text:
            return "busy"  # the mode has changed, and is read again for the next order
        is_about_the_order = code // 1000 in (51, 59) and code not in _UNDECIDED
        return _REASONS.get(code, "other" if is_about_the_order else None)
