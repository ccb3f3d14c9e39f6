"""The keys of agent.md."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.money import ZERO, exact
from engine.prices import Market
from engine.symbols import QUOTES, normalise, plain_symbol
from engine.trading.terms import Account, Count, Duration, Mode, Number, Terms, lower_case, typed_number
from feeds.errors import FeedError
from feeds.references import channel_reference, followed_reference, topic_in
from feeds.voices import ADMINS, Voices, author_reference
from sessions.models.servers import checked_key_name, checked_url

_DEFAULT_COINS = "BTC POL ZEC HYPE DOGE SOL PENGU TRX HBAR NEAR FARTCOIN ETH PUMP"
DEFAULT_SYMBOLS = tuple(map(normalise, _DEFAULT_COINS.split()))
# No @, link or underscore marks it as a name, and it is too short for an id.
_PLAIN_WORD = re.compile(r"(?!\d{6})[^\W_]+")
_NOT_NAMES = ("all", "any", "default", "none", "null", "off", "on", "no", "yes", "false", "true")
# These say where an agent trades. None can change while it holds something.
PLACE_KEYS = ("mode", "exchange", "market")
_NOTHING = ("none", "null", "off", "~")
_SCALES = {
    "k": 10**3,
    **dict.fromkeys(("m", "mln", "million"), 10**6),
    **dict.fromkeys(("b", "bn", "billion"), 10**9),
}


def typed_list(value: object) -> list[str]:
    """A list, or its items typed on one line with commas, semicolons or spaces between them."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int) for item in items):
        raise ValueError("write a list such as [a, b]")
    text = " ".join(map(str, items))
    return text.translate(str.maketrans(",;[]\"'", "      ")).split()


def typed_channels(value: object) -> list[str]:
    """Raises FeedError for a title, each word of which would be the name of some stranger's channel."""
    names = typed_list(value)
    for item in value if isinstance(value, list | tuple) else [value]:
        for phrase in re.split(r"[,;\n]", str(item)):
            words = typed_list(phrase)
            plain = [word.lower() for word in words if _PLAIN_WORD.fullmatch(word)]
            if plain and (len(words) > 1 or plain[0] in _NOT_NAMES):
                raise FeedError(
                    f"{phrase.strip()[:80]!r} is not a channel's @name. "
                    "Give its @name or t.me link, not its title, with commas between several."
                )
    return list(dict.fromkeys(followed_reference(name.removeprefix("@")) for name in names))


def _channels(value: object) -> object:
    try:
        return None if value is None else typed_channels(value)
    except FeedError as error:
        raise ValueError(str(error)) from error


def _exchange(value: object) -> str:
    if (name := str(value).strip().lower()) not in EXCHANGES:
        raise ValueError(f"write one of {', '.join(EXCHANGES)}")
    return name


def _authors(value: object) -> object:
    """A name in an export can hold spaces, so only @names and ids are split at them."""
    items = value if isinstance(value, list | tuple) else re.split(r"[,;\n]", str(value or "").strip("[] "))
    if not all(isinstance(item, str | int) for item in items):
        raise ValueError("write a list such as [@name, 123456789]")
    names = [name for item in items for name in re.split(r"\s+(?=@|-?\d{5})", str(item).strip("\"' "))]
    return list(dict.fromkeys(map(author_reference, filter(None, names)))) or None


def _symbols(value: object) -> object:
    return None if value is None else list(dict.fromkeys(map(normalise, typed_list(value))))


def _symbols_or_all(value: object) -> object:
    words = [] if value is None else [word.lower() for word in typed_list(value)]
    if "all" not in words:
        return _symbols(value)
    if len(words) > 1:
        raise ValueError("write `all` alone, and the coins to leave out under exclude_symbols")
    return "all"


def _excluded(value: object) -> object:
    # YAML's other words for nothing, such as OFF or NO, may be a coin's ticker when they stand in a list.
    is_none = value is None or (isinstance(value, str) and value.lower() in _NOTHING)
    return () if is_none else _symbols(value)


def _volume(value: object) -> object:
    """Takes `5m`, `2.5 million` and `5,000,000`."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"^\$|\$$|usd[tc]?$", "", value.strip().lower()).strip()
    if text in _NOTHING:
        return 0
    if re.fullmatch(r"[1-9]\d{0,2}(([,']\d{3})+|(\.\d{3}){2,})", text):
        return re.sub(r"\D", "", text)
    if scaled := re.fullmatch(rf"(\d+(?:[.,]\d+)?)\s*({'|'.join(_SCALES)})", text):
        return exact(Decimal(str(typed_number(scaled[1]))) * _SCALES[scaled[2]])
    return typed_number(text)


def _aliases(value: object) -> object:
    """Takes `nickname: BTC`, and `BTC: [nickname, …]` too."""
    if not isinstance(value, dict):
        raise ValueError("write each on its own line, as `nickname: BTC`")
    pairs: dict[str, str] = {}
    for key, item in value.items():
        if isinstance(item, str) and item.isascii() and not key.upper().endswith(QUOTES):
            nicknames, symbol = [key], normalise(item)
        else:
            nicknames, symbol = item if isinstance(item, list) else [item], normalise(key)
        for nickname in map(str, nicknames):
            if pairs.setdefault(nickname, symbol) != symbol:
                raise ValueError(f"{nickname[:60]!r} stands for two coins. Remove one")
    return pairs


Channels = Annotated[tuple[str, ...] | None, BeforeValidator(_channels)]
Symbols = Annotated[tuple[str, ...] | None, BeforeValidator(_symbols)]


class AgentConfig(Terms):
    decider: Annotated[Literal["claude", "openai", "rules", "external"], BeforeValidator(lower_case)] = (
        "claude"
    )
    model: Annotated[str, Field(min_length=1, max_length=200)] = "claude-sonnet-5-6"
    mode: Annotated[Mode, BeforeValidator(lower_case)] = "paper"
    exchange: Annotated[str, BeforeValidator(_exchange)] = DEFAULT_EXCHANGE
    market: Annotated[Market, BeforeValidator(lower_case)] = "spot"
    levels: Annotated[Literal["fixed", "posted"], BeforeValidator(lower_case)] = "fixed"
    channels: Channels = None
    authors: Annotated[tuple[str, ...] | None, BeforeValidator(_authors)] = None
    symbols: Annotated[tuple[str, ...] | Literal["all"] | None, BeforeValidator(_symbols_or_all)] = None
    extra_symbols: Annotated[tuple[str, ...], BeforeValidator(_excluded)] = ()
    exclude_symbols: Annotated[tuple[str, ...], BeforeValidator(_excluded)] = ()
    min_daily_volume: Annotated[
        Decimal, Field(ge=0, le=10**12, allow_inf_nan=False), BeforeValidator(_volume)
    ] = ZERO
    aliases: Annotated[dict[str, str], BeforeValidator(_aliases)] = Field(default_factory=dict)
    require_source: bool | None = None
    daily_model_budget: Number = Decimal(5)
    heartbeat_minutes: Duration = Decimal(60)
    images: bool = True
    effort: Annotated[
        Literal["low", "medium", "high", "xhigh", "max"] | None, BeforeValidator(lower_case)
    ] = None
    max_rounds: Count = 8
    tick_timeout_seconds: Annotated[Duration, Field(gt=0)] = Decimal(120)
    model_input_price: Number | None = None
    model_output_price: Number | None = None
    model_url: Annotated[str, Field(max_length=300), AfterValidator(checked_url)] | None = None
    model_key_name: Annotated[str, Field(max_length=60), AfterValidator(checked_key_name)] | None = None
    fallback_model: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    model_max_tokens: Annotated[int, Field(ge=16, le=10**6)] | None = None
    model_context_tokens: Annotated[int, Field(ge=1000, le=10**8)] | None = None

    @property
    def uses_model(self) -> bool:
        """The desk itself calls a model for it. `decider` then names the provider."""
        return self.decider not in ("rules", "external")

    @property
    def quote(self) -> str:
        """The currency of its amounts."""
        return EXCHANGES[self.exchange].quote

    def terms(self) -> Terms:
        return Terms.model_construct(**{name: getattr(self, name) for name in Terms.model_fields})


@dataclass(frozen=True)
class Defaults:
    """What the desk's settings give to agents that do not say."""

    channels: tuple[str, ...] = ()
    whitelist: tuple[str, ...] = DEFAULT_SYMBOLS
    is_whitelist_set: bool = False  # by the owner, and so it binds `symbols: all` too

    def allows(self, symbol: str) -> bool:
        return plain_symbol(symbol) in self._coins

    @cached_property
    def _coins(self) -> set[str]:
        return {plain_symbol(allowed) for allowed in self.whitelist}


@dataclass(frozen=True)
class Definition:
    """An agent as its agent.md describes it."""

    name: str
    config: AgentConfig
    strategy: str
    defaults: Defaults = field(default_factory=Defaults)
    folder: Path | None = field(default=None, compare=False)  # where its agent.md lies

    @property
    def chosen(self) -> tuple[str, ...]:
        """Its channels as the owner chose them, with a link for each topic."""
        return self.defaults.channels if self.config.channels is None else self.config.channels

    @cached_property
    def channels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(channel_reference(one) if topic_in(one) else one for one in self.chosen))

    @cached_property
    def voices(self) -> Voices:
        links = [(channel_reference(one), topic) for one in self.chosen if (topic := topic_in(one))]
        topics = {
            one: None if one in self.chosen else tuple(topic for chat, topic in links if chat == one)
            for one in self.channels
        }
        return Voices(self.config.authors or (ADMINS,), topics)

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """In its exchange's currency. Empty under `symbols: all`, unless the owner's whitelist binds it."""
        return tuple(dict.fromkeys(normalise(one, self.config.quote) for one in self._named_symbols()))

    def _named_symbols(self) -> tuple[str, ...]:
        own = self.config.symbols
        if own == "all":
            return self.defaults.whitelist if self.defaults.is_whitelist_set else ()
        named = self.defaults.whitelist if own is None else tuple(filter(self.defaults.allows, own))
        # An owner's whitelist binds these too. The built-in one does not.
        binds = self.defaults.is_whitelist_set
        extra = (one for one in self.config.extra_symbols if not binds or self.defaults.allows(one))
        return (*named, *(one for one in extra if one not in named))

    @property
    def require_source(self) -> bool:
        return bool(self.channels) if self.config.require_source is None else self.config.require_source

    def account(self) -> Account:
        return self._account

    @cached_property
    def _account(self) -> Account:
        config = self.config
        return Account(
            *(self.name, config.mode, config.market, self.symbols, config.terms()),
            exchange=config.exchange,
            all_symbols=config.symbols == "all",
            excluded=config.exclude_symbols,
            min_daily_volume=config.min_daily_volume,
        )

    def with_settings(self, **changes: Any) -> "Definition":
        return replace(self, config=self.config.model_copy(update=changes))
