"""The gate's checks need no database, broker or clock."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.risk import checks
from engine.risk.checks import Backing, Moment
from engine.trading.executors import Source
from engine.trading.terms import Account, Terms

NOW = datetime(2026, 3, 2, tzinfo=UTC)
ACCOUNT = Account("alpha", "paper", "spot", ("SOLUSDT",), Terms(levels="posted"))
ENTRY = checks.proposed(ACCOUNT, NOW, "SOLUSDT", "long", "position")
MOMENT = Moment(NOW, ACCOUNT.symbols, (), lambda _: D(100), lambda _: None)
OLD = Source("post", posted_at=NOW - timedelta(minutes=6))


@pytest.mark.parametrize(
    ("symbol", "held", "code"),
    [("ETH", None, "symbol"), ("sol", "open", "duplicate"), ("SOL", "waiting", "pending")],
)
def test_a_symbol_that_is_not_free_is_refused_with_a_code(symbol, held, code):
    active = [replace(ENTRY, status=held)] if held else []
    moment, entry = replace(MOMENT, active=active), replace(ENTRY, id="T2")
    found = (
        checks.make_way(moment, entry, lambda _: Backing()) if held else checks.allowed_symbol(moment, symbol)
    )
    assert found.code == code


@pytest.mark.parametrize(
    ("backing", "code"),
    [
        (Backing(OLD), "drift"),
        (Backing(OLD, price_then=D(98)), "drift"),
        (Backing(stop=D(101)), "levels"),
        (Backing(stop=D(95), range_since=(D(94), D(100))), "call_over"),
    ],
)
def test_a_call_that_cannot_be_followed_is_refused_with_a_code(backing, code):
    assert checks.admit(MOMENT, ENTRY, backing).code == code


def test_an_obstacle_is_returned_as_it_is_and_a_sound_call_is_admitted():
    refusal = Refusal("Low disk space", "low_disk")
    assert checks.admit(replace(MOMENT, obstacle=lambda _: refusal), ENTRY, Backing()) is refusal
    entry, _ = checks.admit(MOMENT, ENTRY, Backing(entry=[D(97), D(98)]))
    assert (entry.status, entry.posted.zone, entry.expires_at) == (
        "waiting",
        (97, 98),
        NOW + timedelta(hours=4),
    )
