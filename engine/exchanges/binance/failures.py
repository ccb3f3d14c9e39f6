"""What a failed call means. ccxt's exception classes cannot tell a refusal from an unknown outcome."""

from datetime import datetime

from engine.clock import Clock
from engine.exchanges.common.wire import Hold
from engine.exchanges.venue import Reason, Rejected, Unknown
from engine.secrets import describe

CLOCK_DRIFT = -1021
_MAY_HAVE_EXECUTED = {-1000, -1001, -1006, -1007}
_DEFAULT_HOLD_SECONDS = {429: 10, 418: 120, 403: 120}  # 403 is the firewall's, and can mean a rate limit
_OVERLOADED = -1008
MULTI_ASSETS = (
    "The futures account is in Multi-Assets Mode, which has no isolated margin. "
    "In Binance's futures preferences, set Asset Mode to Single-Asset Mode."
)
CREDITS = (
    "The futures account trades with credits (BNFCR), which have no isolated margin. Set `market: spot`."
)
_ADVICE = {
    **dict.fromkeys(
        (-4047, -4067), "Cancel your own orders on this symbol, so that it can be made isolated."
    ),
    -4028: "This symbol does not allow that much. Lower `leverage` in agent.md.",
    -2027: "The position is too large for its leverage. Lower `leverage` or `position_cost` in agent.md.",
    -2028: "The open position needs more margin at that leverage. Add USDT, or raise `leverage` in agent.md.",
    -4161: "Wait until the open position has closed, or set `leverage` in agent.md to that position's.",
    **dict.fromkeys(
        (-4202, -4203, -4205, -4206, -4208, -4209, -4300, -4421),
        "Binance limits this account's leverage. Lower `leverage` in agent.md.",
    ),
    -4168: MULTI_ASSETS,
    -4175: CREDITS,
    -4411: "Binance wants its TradFi perpetuals agreement signed first. Only you can do that, in its app.",
}
REGION_BLOCK = (
    "Binance does not serve this server's region (HTTP 451). Run the desk from a region that Binance serves."
)
_CODES: dict[Reason, set[int]] = {
    "rate_limit": {-1003, -1015},
    "busy": {_OVERLOADED},
    "clock": {CLOCK_DRIFT, -5028},
    "key": {-1002, -1022, -2008, -2014, -2015},
    "balance": {-2018, -2019},
    "filter": {-1013, -1111, -4003, -4005, -4014, -4016, -4023, -4024, -4045, -4131, -4164},
    "price_passed": {-2021},
    "duplicate": {-4116},
    "not_found": {-2011, -2013, -2026},
    "market_closed": {-1121, -1122, -4140},
    "nothing_to_reduce": {-2022},
}
# Spot gives one code to many refusals, so the wording is read first.
_PHRASES: dict[str, Reason] = {
    "market is closed": "market_closed",
    "insufficient balance": "balance",
    "list does not exist": "not_found",
    "duplicate order": "duplicate",
    "immediately": "price_passed",
    "relationship of the prices": "price_passed",
}


class HttpFailure(Exception):
    def __init__(self, status: int, body: object, headers: dict[str, str]) -> None:
        fields = body if isinstance(body, dict) else {}
        self.status = status
        self.code: int | None = fields["code"] if isinstance(fields.get("code"), int) else None
        self.retry_after = next(
            (value for name, value in headers.items() if name.lower() == "retry-after"), ""
        )
        detail = f"{fields.get('msg', '')} (code {self.code})" if self.code else "no details"
        if self.code in _ADVICE:
            detail += f". {_ADVICE[self.code]}"
        super().__init__(REGION_BLOCK if status == 451 else f"Binance answered HTTP {status}: {detail}")


class NoSuchRoute(Unknown):
    """HTTP 404, as from a proxy that forwards only some routes."""


class RateGate(Hold):
    """Holds back every call until Binance's Retry-After has passed. Limits are per address, so share it."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock, "Binance")

    def note(self, failure: HttpFailure) -> None:
        given = failure.retry_after
        if seconds := int(given) if given.isdecimal() else _DEFAULT_HOLD_SECONDS.get(failure.status):
            self.close_for(seconds)


def outcome(failure: HttpFailure, retry_at: datetime | None, *, spot: bool = True) -> Rejected | Unknown:
    message, code = describe(failure), failure.code
    # Only the futures docs promise that an overloaded server has executed nothing.
    judged = failure.status < 500 or (code == _OVERLOADED and not spot)
    if judged and code is not None and code < 0 and code not in _MAY_HAVE_EXECUTED:
        return Rejected(message, _reason(code, message.lower()), code, retry_at=retry_at)
    return NoSuchRoute(message) if failure.status == 404 else Unknown(message, retry_at=retry_at)


def _reason(code: int, message: str) -> Reason:
    by_phrase = (reason for phrase, reason in _PHRASES.items() if phrase in message)
    by_code = (reason for reason, codes in _CODES.items() if code in codes)
    return next(by_phrase, None) or next(by_code, "other")
