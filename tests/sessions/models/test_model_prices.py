from decimal import Decimal
from typing import get_args

import pytest
from anthropic.types import Model

from sessions.agents.config import AgentConfig
from sessions.models.prices import Usage, price_of, price_text


def test_every_model_that_the_sdk_names_has_a_price():
    models = [name for part in get_args(Model) for name in get_args(part)]
    assert models and [model for model in models if not price_of(AgentConfig(model=model))] == []


@pytest.mark.parametrize(
    ("model", "usage", "cost"),
    [
        ("claude-haiku-5-5", Usage(100_000, 1000), "0.0105"),
        ("claude-haiku-5-5", Usage(100_000, 1000, cache_read_input_tokens=1000), "0.05255"),
        ("claude-haiku-4-5-20251001", Usage(200_000, 1000), "0.205"),
        ("claude-fable-5-2", Usage(1000, 1000), "0.048"),
    ],
)
def test_costs(model, usage, cost):
    assert price_of(AgentConfig(model=model)).cost(usage) == Decimal(cost)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "2 USD a million tokens in, and 10 out. The price of cached input is assumed."),
        ({"model": "claude-opus-5"}, "and 25 out."),
        ({"model": "local"}, "This price is assumed: set model_input_price and model_output_price."),
        ({"model_input_price": 0, "model_output_price": 0}, "so it never binds."),
    ],
)
def test_a_price_says_what_of_it_is_assumed(settings, words):
    assert price_text(AgentConfig(**settings)).endswith(words)
