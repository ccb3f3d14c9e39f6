"""Hyperliquid's answers, refusals and public data. Its price is the middle of the book."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import ccxt.pro

from engine.clock import steady, to_millis
from engine.exchanges.common.client import Bare, Client, Failure, Levels, Listing, candle
from engine.exchanges.common.wire import Channel, Receiver, number
from engine.exchanges.venue import Reason, Rejected, SymbolRules, Ticker
from engine.prices import INTERVALS, Candle, Quote

# Refusals have no codes. Any that is given in words is certain, so these only name the kind.
_PHRASES: dict[str, Reason] = {
    "too many cumulative requests": "rate_limit",
    "nonce": "clock",
    "expire": "clock",
    "does not exist": "key",
    "insufficient margin": "balance",
    "minimum value": "filter",
    "tick size": "filter",
    "invalid size": "filter",
    "invalid price": "filter",
    "invalid tp/sl price": "price_passed",
    "never placed": "not_found",
    "halted": "market_closed",
    "would increase position": "nothing_to_reduce",
}
_THOUSANDS = re.compile(r"^k(?=[A-Z])")
_SMALLEST_ORDER = Decimal(10)
_SMALLEST_PART = Decimal(12)  # it must still be worth ten at its limit, which lies 10% past its trigger
_BRACKETS = 5  # Hyperliquid allows a thousand orders in all, but each leg is read on its own
_DAYS_LAST = timedelta(minutes=1)
_RATES_A_PAGE = 500
_SECONDS_A_WEIGHT = 0.1  # half of the 1,200 a minute
# An address may spend 1,200 a minute, and is then refused its stops too. So each read has its weight, and the
# total at which it gives way: first what a new trade needs, and last what a new stop does.
_READS = {
    **dict.fromkeys(("l2Book", "clearinghouseState", "exchangeStatus", "allMids"), (2, 1120)),
    "userFillsByTime": (20, 1080),
    "orderStatus": (2, 1080),
    **dict.fromkeys(("candleSnapshot", "fundingHistory"), (20, 1000)),
    "userRole": (60, 850),
}
_OTHER_READ = (20, 850)
_ROUTINE_GIVES_WAY_AT = 900


class _Ccxt(Bare, ccxt.pro.hyperliquid):  # type: ignore[misc]
    async def initialize_client(self) -> bool:
        """Here ccxt would approve its own builder fee, and set its referral code."""
        return True


class HyperliquidClient(Client):
    library = _Ccxt
    credentials = ("walletAddress", "privateKey")
    route_hold = 10
    history_burst = 40
    _days: tuple[datetime, dict[str, Any]] | None = None  # each coin's last 24 hours, and when they were read

    @cached_property
    def _spent(self) -> deque[tuple[datetime, int]]:
        return deque()

    def with_keys(self, keys: Sequence[str | None]) -> Self:
        keyed = super().with_keys(keys)
        keyed._spent = self._spent
        return keyed

    async def post(self, path: str, body: Any) -> Any:
        self._spent.append((steady(self.clock), 1))
        return await super().post(path, body)

    async def info(self, kind: str, *, routine: bool = False, **params: Any) -> Any:
        (weight, most), now = _READS.get(kind, _OTHER_READ), steady(self.clock)
        while self._spent and now - self._spent[0][0] > timedelta(minutes=1):
            self._spent.popleft()
        if sum(spent for _, spent in self._spent) + weight > (_ROUTINE_GIVES_WAY_AT if routine else most):
            raise Rejected("Hyperliquid's rate limit is near, and the rest is kept for orders", "rate_limit")
        self.check_holds("POST info")
        self._spent.append((now, weight))
        return await self.send("public", "POST", "info", {"type": kind, **params})

    async def quotes(self, listings: list[Listing]) -> list[Quote]:
        """The days weigh ten times what the prices do."""
        days, mids = await self._recent_days(), await self.info("allMids")
        names = (one.name for one in listings)
        return [quote for name in names for quote in self._quote(name, days.get(name, {}), mids.get(name))]

    async def ticker(self, listing: Listing) -> Ticker:
        bids, asks = await self.order_book(listing, 1)
        if not (bids or asks):
            raise Rejected(f"Hyperliquid has no prices for {listing.rules.symbol}", "market_closed")
        bid, ask = (bids or asks)[0][0], (asks or bids)[0][0]
        return Ticker(bid, ask, (bid + ask) / 2, (bid + ask) / 2)

    async def order_book(self, listing: Listing, depth: int) -> tuple[Levels, Levels]:
        sides = (await self.info("l2Book", coin=listing.name))["levels"]
        bids, asks = ([(number(row["px"]), number(row["sz"])) for row in side] for side in sides)
        return bids, asks

    async def candles(self, listing: Listing, interval: str, start: datetime, end: datetime) -> list[Candle]:
        await self.pace((20 + (end - start) / INTERVALS[interval] / 60) * _SECONDS_A_WEIGHT)
        asked = {
            "coin": listing.name,
            "interval": interval,
            "startTime": start,
            "endTime": to_millis(end) - 1,
        }
        page = await self.info("candleSnapshot", req=asked)
        return [candle(interval, *(row[key] for key in "tohlcv")) for row in page]

    async def funding_rate(self, listing: Listing) -> Decimal | None:
        """For one hour."""
        return number((await self._recent_days())[listing.name]["funding"])

    async def funding_rates(self, listing: Listing, start: datetime, end: datetime) -> dict[int, Decimal]:
        rates: dict[int, Decimal] = {}
        while True:
            since = max(rates) + 1 if rates else to_millis(start)
            page = await self.info("fundingHistory", coin=listing.name, startTime=since, endTime=end)
            await self.pace((20 + len(page) / 20) * _SECONDS_A_WEIGHT)
            rates |= {int(row["time"]): number(row["fundingRate"]) for row in page}
            if len(page) < _RATES_A_PAGE:
                return rates

    def price_socket(self, receiver: Receiver) -> Channel:
        return self.open_socket(self.ccxt.urls["api"]["ws"]["public"], receiver)

    def subscriptions(self, verb: str, names: list[str]) -> list[object]:
        return [{"method": verb, "subscription": {"type": "activeAssetCtx", "coin": name}} for name in names]

    def streamed(self, message: dict[str, Any]) -> list[Quote]:
        if message.get("channel") not in ("activeAssetCtx", "activeSpotAssetCtx"):
            return []
        day = message["data"]["ctx"]
        return self._quote(message["data"]["coin"], day, day.get("midPx"))

    def _quote(self, name: str, day: Any, price: Any) -> list[Quote]:
        return self.quote(name, price, day.get("dayNtlVlm"), day.get("prevDayPx"))

    async def _recent_days(self) -> dict[str, Any]:
        if self._days is None or steady(self.clock) - self._days[0] > _DAYS_LAST:
            if self.market == "spot":
                days = {day["coin"]: day for day in (await self.info("spotMetaAndAssetCtxs"))[1]}
            else:
                meta, listed = await self.info("metaAndAssetCtxs")
                days = {row["name"]: day for row, day in zip(meta["universe"], listed, strict=True)}
            self._days = (steady(self.clock), days)
        return self._days[1]

    async def _time(self) -> int:
        return int((await self.info("exchangeStatus"))["time"])

    async def _listings(self, wanted: str | None) -> list[Listing]:
        if self.market == "futures":
            rows = enumerate((await self.info("meta"))["universe"])
            return [self._listing(_THOUSANDS.sub("1000", row["name"]), row, row, at) for at, row in rows]
        meta = await self.info("spotMeta")
        tokens = {token["index"]: token for token in meta["tokens"]}
        wrapped = self.ccxt.options["spotCurrencyMapping"]  # UBTC is BTC
        pairs = [(row, *(tokens[index] for index in row["tokens"])) for row in meta["universe"]]
        # Anyone can name a token, so a wrapped coin comes last and replaces its namesake.
        return [
            self._listing(wrapped.get(base["name"], base["name"]), row, base, row["index"])
            for row, base, quote in sorted(pairs, key=lambda pair: pair[1]["name"] in wrapped)
            if quote["name"] == self.exchange.quote
        ]

    def _listing(self, base: str, row: Any, coin: Any, index: int) -> Listing:
        decimals, quote = int(coin["szDecimals"]), self.exchange.quote
        rules = SymbolRules(
            symbol=base.upper() + quote,
            base=base.upper(),
            quote=quote,
            trading=not row.get("isDelisted"),
            tick=Decimal(10) ** (decimals - (8 if self.market == "spot" else 6)),
            step=Decimal(10) ** -decimals,
            min_quantity=Decimal(10) ** -decimals,
            max_quantity=None,
            min_notional=_SMALLEST_ORDER,
            buy_band=None,
            sell_band=None,
            band_covers_triggers=False,
            market_stop=True,
            max_brackets=_BRACKETS,
            digits=5,
            min_reduction=_SMALLEST_PART,
        )
        return Listing(rules, row["name"], index=index)

    def _unwrap(self, body: Any) -> Any:
        if not isinstance(body, dict) or body.get("status") not in ("ok", "err"):
            return body
        if body["status"] == "err":
            raise Failure(str(body["response"]), 0)
        statuses = body["response"].get("data", {}).get("statuses", [None])
        if isinstance(statuses[0], dict) and "error" in statuses[0]:
            raise Failure(str(statuses[0]["error"]), 0)
        return statuses

    def _reason(self, code: int, text: str) -> Reason:
        return next((reason for phrase, reason in _PHRASES.items() if phrase in text.lower()), "other")
