"""Settings, from the environment, then .env in the working folder, then .env in the home."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from bot.locations import bare, env_files, env_lines, find_home, written_home
from bot.setup.env_file import checked_values
from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.home import Home
from engine.secrets import hide
from engine.symbols import QUOTE
from engine.trading.costs import Costs
from engine.trading.terms import Limit, Mode, Number
from feeds.errors import FeedError
from feeds.references import followed_reference
from sessions.agents.config import DEFAULT_SYMBOLS, Defaults, Symbols, typed_list
from sessions.models.servers import api_root, is_model_key

ENVIRONMENT = "the environment"


def _bot_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"\d+:[\w-]+", token.get_secret_value(), re.ASCII):
        raise ValueError("copy the whole token from @BotFather, as 123456:ABC…")
    return token


def _user_ids(value: object) -> list[str]:
    ids = typed_list(value)
    if not all(re.fullmatch(r"[0-9]{1,16}", item) for item in ids):
        raise ValueError("write numeric user ids with commas between them, or pair with `signaldesk init`")
    return list(dict.fromkeys(ids))


def _secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"(?![#<\"'])[!-~]+(?<![\"',;])", secret.get_secret_value()):
        raise ValueError("paste it alone, in one piece, with no space, quote or other sign around it")
    return secret


def _shaped(pattern: str, fix: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        if not re.fullmatch(pattern, secret.get_secret_value()):
            raise ValueError(fix)
        return secret

    return AfterValidator(check)


def _channels(value: object) -> list[str]:
    # Each word of a title would be read as the name of some stranger's channel.
    if isinstance(value, str) and re.search(r"[^\s,;]\s+(?!https?:|t\.me/)[^\W\d]", value):
        raise ValueError("write a channel's @name or link, not its title, with commas between several")
    try:
        return list(dict.fromkeys(map(followed_reference, typed_list(value))))
    except FeedError:
        raise ValueError("write a channel's @name, its t.me link or its numeric id") from None


def _whitelist(symbols: tuple[str, ...] | None) -> tuple[str, ...]:
    if symbols == (f"ALL{QUOTE}",):
        raise ValueError("for every coin, remove this line and write `symbols: all` in agent.md")
    if not symbols or not all(
        re.fullmatch(rf"(?!{QUOTE * 2})\w{{1,20}}{QUOTE}", symbol) for symbol in symbols
    ):
        raise ValueError("write coins with commas between them, as BTC,ETH")
    return symbols


def _url(value: str) -> str:
    try:
        parts = urlsplit(value)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes a part of the URL
        usable = False
    if not usable or re.search(r"[\s?#]", value):
        raise ValueError("write a URL that begins with http:// or https://, as https://host:port")
    hide(parts.password or "")
    return parts.geturl().rstrip("/")


def _unless_off(value: object) -> object:
    return None if str(value).strip().lower() in ("off", "none") else value


def _host(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", value):
        raise ValueError("write an address alone, as 127.0.0.1; the port is SIGNALDESK_WEB_PORT")
    return value


def _without(ending: str) -> AfterValidator:
    """Other programs want this ending in the URL. Our clients add it themselves."""
    return AfterValidator(lambda url: url.removesuffix(ending) if urlsplit(url).path else url)


Secret = Annotated[SecretStr, AfterValidator(_secret)]
Passphrase = Annotated[SecretStr, _shaped(r"[ -~]+", "write it as you chose it, in plain letters and signs")]
# An address is sent in the clear, so a private key must never pass for one.
Address = Annotated[
    SecretStr, _shaped(r"0x[0-9a-fA-F]{40}", "write the account's address: 0x and 40 hex digits")
]
PrivateKey = Annotated[
    SecretStr, _shaped(r"(0x)?[0-9a-fA-F]{64}", "write an API wallet's private key: 64 hex digits")
]
Url = Annotated[str, AfterValidator(_url)]
Port = Annotated[int, Field(ge=0, le=65535)]
Rate = Annotated[Number, Field(lt=10)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        hide_input_in_errors=True, frozen=True, str_strip_whitespace=True, extra="allow"
    )
    __pydantic_extra__: dict[str, SecretStr]  # the keys that agents can name in `model_key_name`

    signaldesk_home: Path
    telegram_bot_token: Annotated[SecretStr, AfterValidator(_bot_token)] | None = None
    telegram_admin_ids: Annotated[tuple[int, ...], NoDecode, BeforeValidator(_user_ids)] = ()
    telegram_bot_api_url: Annotated[Url, _without("/bot")] | None = None
    telegram_web_url: Annotated[Annotated[Url, _without("/s")] | None, BeforeValidator(_unless_off)] = (
        "https://t.me"
    )
    telegram_web_poll_seconds: Annotated[float, Field(ge=1, le=90)] = 30
    cc_telegram_api_id: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    cc_telegram_api_hash: Secret | None = None
    cc_telegram_channel: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_channels)] = ()
    cc_symbol_list: Annotated[Symbols, NoDecode, AfterValidator(_whitelist)] = DEFAULT_SYMBOLS
    anthropic_api_key: Secret | None = None
    anthropic_base_url: Annotated[Url, _without("/v1")] | None = None
    openai_api_key: Secret | None = None
    openai_base_url: Annotated[Url, AfterValidator(api_root)] | None = None
    binance_api_key: Secret | None = None
    binance_api_secret: Secret | None = None
    binance_demo_api_key: Secret | None = None
    binance_demo_api_secret: Secret | None = None
    bybit_api_key: Secret | None = None
    bybit_api_secret: Secret | None = None
    bybit_demo_api_key: Secret | None = None
    bybit_demo_api_secret: Secret | None = None
    okx_api_key: Secret | None = None
    okx_api_secret: Secret | None = None
    okx_api_passphrase: Passphrase | None = None
    okx_demo_api_key: Secret | None = None
    okx_demo_api_secret: Secret | None = None
    okx_demo_api_passphrase: Passphrase | None = None
    hyperliquid_wallet: Address | None = None
    hyperliquid_api_key: PrivateKey | None = None
    hyperliquid_demo_wallet: Address | None = None
    hyperliquid_demo_api_key: PrivateKey | None = None
    exchange_url: Url | None = None
    signaldesk_allow_live: bool = False
    signaldesk_web_host: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    signaldesk_web_port: Port = 60050
    signaldesk_web_token: Secret | None = None
    cc_mcp_port: Port = 60051
    signaldesk_fee_pct: Rate = Decimal("0.1")
    signaldesk_slippage_pct: Rate = Decimal("0.1")
    signaldesk_max_daily_loss: Annotated[Limit | None, BeforeValidator(_unless_off)] = None
    signaldesk_max_open_risk: Annotated[Limit | None, BeforeValidator(_unless_off)] = None

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """`load_settings` merges the sources, so that an error can say which one holds the bad value."""
        return (init_settings,)

    def model_post_init(self, context: Any) -> None:
        for _, value in self:
            if isinstance(value, SecretStr):
                hide(value.get_secret_value())

    @property
    def home(self) -> Home:
        return Home(self.signaldesk_home)

    @property
    def defaults(self) -> Defaults:
        is_set = "cc_symbol_list" in self.model_fields_set
        return Defaults(self.cc_telegram_channel or (), self.cc_symbol_list or DEFAULT_SYMBOLS, is_set)

    @property
    def costs(self) -> Costs:
        return Costs(self.signaldesk_fee_pct, self.signaldesk_slippage_pct)

    def exchange_keys(self, mode: Mode, exchange: str = DEFAULT_EXCHANGE) -> dict[str, str | None]:
        """By their variables. The default exchange's demo takes the ordinary ones if it has none."""
        live, demo = (
            {name: revealed(getattr(self, name.lower())) for name in EXCHANGES[exchange].key_names(demo=demo)}
            for demo in (False, True)
        )
        borrows = exchange == DEFAULT_EXCHANGE and next(iter(live.values())) and not any(demo.values())
        return demo if mode == "demo" and not borrows else live


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


@dataclass(frozen=True, slots=True)
class Written:
    value: str = field(repr=False)
    origin: str


def load_settings() -> Settings:
    home = find_home()
    settings = parse_settings(home, written_settings(home))
    if (settings.cc_telegram_api_id is None) != (settings.cc_telegram_api_hash is None):
        raise UserError(
            "Set both CC_TELEGRAM_API_ID and CC_TELEGRAM_API_HASH, from my.telegram.org, or neither. "
            "`signaldesk init` asks for them."
        )
    return settings


def written_settings(home: Home) -> dict[str, Written]:
    """For each variable that has a value, the one that wins."""
    known = [name.upper() for name in Settings.model_fields]
    in_files = ((line.key or "").upper() for path in env_files(home) for line in env_lines(path))
    known += filter(is_model_key, sorted({*os.environ, *in_files} - {*known}))
    found = {key: Written(value, ENVIRONMENT) for key in known if (value := bare(os.environ.get(key)))}
    for path in env_files(home):
        for key, value in checked_values(path, known, shared=path.parent != home.root).items():
            found.setdefault(key, Written(value, str(path)))
    moved = found.pop("SIGNALDESK_HOME", None)
    if moved and not written_home() and Path(os.path.expanduser(moved.value)).resolve() != home.root:
        raise UserError(
            f"SIGNALDESK_HOME in {moved.origin} cannot move the home that holds that file. "
            "Set it in the environment, or in .env in the working folder."
        )
    return found


def parse_settings(home: Home, written: Mapping[str, Written]) -> Settings:
    values: dict[str, Any] = {key.lower(): one.value for key, one in written.items()}
    try:
        return Settings(signaldesk_home=home.root, **values)
    except ValidationError as error:
        problem = error.errors()[0]
        key, message = str(problem["loc"][0]).upper(), problem["msg"].removeprefix("Value error, ")
        message = message.replace("Input should be a valid boolean", "write true or false")
        message = message.replace("Input should be", "write").partition(", unable to")[0]
        raise UserError(f"{key} in {written[key].origin}: {message}.") from None
