"""What a model call costs, in USD."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from engine.money import short
from sessions.agents.config import AgentConfig

_CACHE_WRITE, _CACHE_WRITE_FOR_AN_HOUR = Decimal("1.25"), 2
_LONG_PROMPT_TOKENS = 100_000


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, each counted once: `input_tokens` leaves out those that the cache wrote or read."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    kept_for_an_hour: int = 0  # a part of those that the cache wrote

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens

    @classmethod
    def stated_in(cls, body: Any) -> Self:
        """Of a reply that uses these names. Only the counts of the cache may be missing."""
        stated = body["usage"]
        written, read = (int(stated.get(f"cache_{how}_input_tokens") or 0) for how in ("creation", "read"))
        for_an_hour = int((stated.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)
        return cls(int(stated["input_tokens"]), int(stated["output_tokens"]), written, read, for_an_hour)


@dataclass(frozen=True, slots=True)
class ModelPrice:
    """Per million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    long_prompt_factor: int = 1  # on the whole call
    assumed: str = ""  # the part for which Anthropic's own figure was not found

    def cost(self, usage: Usage) -> Decimal:
        """Of one call."""
        written = usage.input_tokens + _CACHE_WRITE * usage.cache_creation_input_tokens
        written += (_CACHE_WRITE_FOR_AN_HOUR - _CACHE_WRITE) * usage.kept_for_an_hour
        read = usage.cache_read_input_tokens
        factor = self.long_prompt_factor if usage.prompt_tokens > _LONG_PROMPT_TOKENS else 1
        cost = written * self.input + read * self.cache_read + usage.output_tokens * self.output
        return factor * cost / 10**6


def _price(figures: str, *, long_prompt_factor: int = 1, assumed: str = "") -> ModelPrice:
    input_price, output_price, cache_read = map(Decimal, figures.split())
    return ModelPrice(input_price, output_price, cache_read, long_prompt_factor, assumed)


# The budget counts a model of unknown price at this one, so that it still binds.
DEAREST = _price("10 50 1")
FREE = _price("0 0 0")
_CACHED = "The price of cached input"
# Input, output and cached input, from the pricing and model pages of platform.claude.com, December 2026.
_PRICES = {
    f"claude-{model}": price
    for models, price in {
        "sonnet-5-6": _price("2 10 0.10", assumed=_CACHED),
        "sonnet-5-5": _price("2 10 0.10"),
        "sonnet-5": _price("2 10 0.20"),
        "sonnet-4-6": _price("3 15 0.30"),
        "opus-5-6": _price("4 20 0.20", assumed=_CACHED),
        "opus-5-5": _price("4 20 0.20"),
        "opus-5 opus-4-8 opus-4-7 opus-4-6 opus-4-5": _price("5 25 0.50"),
        "opus-4-1": _price("15 75 1.50"),
        "haiku-5-5": _price("0.10 0.50 0.01", long_prompt_factor=5, assumed="The price of long prompts"),
        "haiku-4-5": _price("1 5 0.10"),
        "fable-5-2": _price("8 40 0.25", assumed=_CACHED),
        "mythos-5-2": _price("10 50 0.25", assumed="This price"),
        "fable-5-1 mythos-5-1": _price("10 50 0.25"),
        "fable-5 mythos-5": DEAREST,
    }.items()
    for model in models.split()
}


def price_of(config: AgentConfig, *, is_free: bool = False) -> ModelPrice | None:
    """Only the agent's provider knows whether it `is_free`: see `Provider.price`."""
    if config.model_input_price is not None and config.model_output_price is not None:
        return ModelPrice(config.model_input_price, config.model_output_price, config.model_input_price / 10)
    return _PRICES.get(re.sub(r"-\d{8}$", "", config.model), FREE if is_free else None)


def price_text(config: AgentConfig, *, is_free: bool = False) -> str:
    """What the budget counts, and how sure that is."""
    known = price_of(config, is_free=is_free)
    if known is FREE:
        return "A local model costs nothing."
    price = known or DEAREST
    text = f"The budget counts {short(price.input)} USD a million tokens in, and {short(price.output)} out"
    if price.long_prompt_factor > 1:
        text += f", or {price.long_prompt_factor} times that above {_LONG_PROMPT_TOKENS:,} tokens in"
    if known is None:
        return f"{text}. This price is assumed: set model_input_price and model_output_price."
    if not price.input and not price.output:
        return f"{text}, so it never binds."
    return f"{text}. {price.assumed} is assumed." if price.assumed else f"{text}."
