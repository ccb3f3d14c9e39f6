"""The owner's sizes, levels and limits. No model can change them."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.money import exact, fraction, short
from engine.prices import Market
from engine.symbols import QUOTE, same_coin

Mode = Literal["paper", "demo", "live"]
MODES: tuple[Mode, ...] = ("live", "demo", "paper")  # as they are shown: real money first


class Place(NamedTuple):
    """Where trades are made. Each place has a broker of its own, and trades in two places never meet."""

    mode: Mode
    market: Market
    exchange: str = DEFAULT_EXCHANGE


def on_exchange(name: str, exchange: str) -> str:
    """A label or memory key for one exchange. The default one's is as it was before there were others."""
    return name if exchange == DEFAULT_EXCHANGE else f"{exchange} {name}"


def ambiguous_number(text: str) -> ValueError:
    """For `1,500` or `1.500`. It offers both readings, spelt so that neither is ambiguous."""
    whole, part = text[:-4], text[-3:]
    decimal = f"{whole}.{part.rstrip('0')}".rstrip(".") if part.endswith("0") else f"{whole}.{part}0"
    return ValueError(f"{text} is ambiguous: write {whole}{part} or {decimal}")


def typed_number(value: object) -> object:
    """Takes `1,5`, `5%` and `$100` as people type them, and refuses what could mean two things."""
    if isinstance(value, bool):
        raise ValueError("write a number")
    if not isinstance(value, str):
        return value
    text = re.sub(r"(?i)^\$|(%|\$|usd[tc]?)$", "", value.strip()).strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ambiguous_number(text)
    if re.fullmatch(r"\d{1,3}(\s\d{3})+([.,]\d+)?", text):
        text = "".join(text.split())
    return text.replace(",", ".")


Number = Annotated[Decimal, Field(ge=0, le=10**9, allow_inf_nan=False), BeforeValidator(typed_number)]
Positive = Annotated[Number, Field(gt=0)]
Percent = Annotated[Number, Field(gt=0, lt=100)]
Duration = Annotated[Number, Field(le=10**6)]
Count = Annotated[int, Field(ge=1, le=1000), BeforeValidator(typed_number)]


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _typed_choice(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() in ("no", "none", "false"):
        return "off"
    return (
        "off"
        if value is False
        else re.sub(r"[ -]", "_", value.strip().lower())
        if isinstance(value, str)
        else value
    )


def _typed_shares(value: object) -> object:
    """`[50, 30, 20]`, `50/30/20` and `50% 30% 20%` are all the same."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if value is None or text.strip().lower() in ("equal", ""):
        return None
    # Beside another separator, a comma is a decimal one.
    return re.findall(r"[^\s;/%\[\]]+" if re.search("[;/]", text) else r"[^\s,%\[\]]+", text)


def _typed_limit(value: object) -> Decimal | str:
    text = str(value).strip()
    number = _POSITIVE.validate_python(text if isinstance(value, str) else value)
    if "%" in text and number > 100:
        raise ValueError("write at most 100%")
    return f"{exact(number)}%" if "%" in text else number


def _typed_risk(value: object) -> str | None:
    limit = None if value is None else _typed_limit(value)
    return exact(limit) if isinstance(limit, Decimal) else limit


def amount_of(limit: Decimal | str, equity: Decimal) -> Decimal:
    is_share = isinstance(limit, str) and limit.endswith("%")
    return max(equity, Decimal(0)) * fraction(Decimal(str(limit)[:-1])) if is_share else Decimal(limit)


def is_looser(was: Decimal | str | None, becomes: Decimal | str | None) -> bool:
    """None is no limit. A percentage grows with the equity, so it cannot be compared with an amount."""
    if was is None or becomes is None or ("%" in str(was)) != ("%" in str(becomes)):
        return was is not None
    return Decimal(str(becomes).rstrip("%")) > Decimal(str(was).rstrip("%"))


def limit_text(limit: Decimal | str | None, quote: str = QUOTE) -> str:
    return f"{short(limit)} {quote}" if isinstance(limit, Decimal) else limit or "off"


def _typed_leverage(value: object) -> object:
    return value.strip().lower().strip("x\N{MULTIPLICATION SIGN} ") if isinstance(value, str) else value


_POSITIVE: TypeAdapter[Decimal] = TypeAdapter(Positive)
Limit = Annotated[Decimal | str, BeforeValidator(_typed_limit)]  # an amount, or a share of equity as "2%"
Shares = Annotated[
    Annotated[tuple[Positive, ...], Field(min_length=1, max_length=10)] | None, BeforeValidator(_typed_shares)
]


class Terms(BaseModel):
    """An executor keeps the terms that it began with, so an edit never moves a live stop."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    capital: Positive = Decimal(1000)
    position_cost: Positive = Decimal(100)
    take_profit_pct: Positive = Decimal(10)
    stop_loss_pct: Percent = Decimal(5)
    max_hold_hours: Annotated[Duration, Field(gt=0)] = Decimal(168)
    breakeven_after_pct: Positive | None = None
    trailing_stop_pct: Percent | None = None
    levels: Literal["fixed", "posted"] = "fixed"
    max_posted_stop_pct: Percent = Decimal(15)
    max_signal_age_minutes: Annotated[Duration, Field(gt=0)] = Decimal(240)
    max_entry_drift_pct: Positive = Decimal(2)
    max_open_positions: Count = 5
    max_daily_loss: Limit = Decimal(50)
    max_drawdown_pct: Annotated[Positive, Field(le=100)] = Decimal(20)
    cooldown_minutes: Duration = Decimal(30)
    approval: bool = False
    approval_minutes: Annotated[Duration, Field(gt=0)] = Decimal(15)
    grid_budget: Positive = Decimal(200)
    grid_range_pct: Annotated[Percent, Field(le=50)] = Decimal(5)
    grid_levels: Annotated[Count, Field(ge=2, le=50)] = 10
    grid_stop_pct: Percent = Decimal(3)
    entry_poll_attempts: Count = 10
    entry_poll_seconds: Annotated[Duration, Field(gt=0)] = Decimal(10)
    entries: Annotated[Literal["first", "ladder"], BeforeValidator(lower_case)] = "first"
    entry_shares: Shares = None
    target_shares: Shares = None
    entry_expiry_hours: Annotated[Duration, Field(gt=0)] | None = None
    stop_after_target: Annotated[
        Literal["off", "entry", "previous_target"], BeforeValidator(_typed_choice)
    ] = "off"
    follow_updates: bool = False
    require_stop: bool = False
    risk_per_trade: Annotated[str | None, BeforeValidator(_typed_risk)] = None  # "10", or "1%"
    leverage: Annotated[Count, Field(le=20), BeforeValidator(_typed_leverage)] = 1
    max_positions_per_symbol: Count = 1
    opposite_call: Annotated[Literal["skip", "close", "reverse", "both"], BeforeValidator(lower_case)] = (
        "skip"
    )
    costs: Annotated[Literal["flat", "exchange"], BeforeValidator(lower_case)] = "flat"

    def risk_allowed(self, equity: Callable[[], Decimal]) -> Decimal | None:
        """`risk_per_trade` in the quote currency."""
        return amount_of(self.risk_per_trade, equity()) if self.risk_per_trade else None

    @property
    def max_signal_age(self) -> timedelta:
        return timedelta(minutes=float(self.max_signal_age_minutes))


@dataclass(frozen=True, slots=True)
class Account:
    """An agent as the engine sees it."""

    agent: str
    mode: Mode
    market: Market
    symbols: Sequence[str]
    terms: Terms
    exchange: str = DEFAULT_EXCHANGE
    all_symbols: bool = False  # whatever the market lists; inside `symbols`, if there are any
    excluded: Sequence[str] = ()
    min_daily_volume: Decimal = Decimal(0)

    def excludes(self, symbol: str) -> bool:
        return any(same_coin(symbol, one) for one in self.excluded)

    def whitelist(self, listed: Collection[str] | None) -> Collection[str]:
        """As the owner spells it. What is excluded is still in it, so that its refusal can say so."""
        return (listed or ()) if self.all_symbols and not self.symbols else self.symbols

    @property
    def place(self) -> Place:
        return Place(self.mode, self.market, self.exchange)

    @property
    def quote(self) -> str:
        """The currency of its amounts."""
        return EXCHANGES[self.exchange].quote
