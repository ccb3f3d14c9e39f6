from contextlib import closing
from decimal import Decimal

import pytest

from sessions.replays.replay import Replay
from tests.engine.candles.comparison import AGENTS, compare, made_up_channel, real_channel
from tests.sessions.verdict.channels import agent


@pytest.mark.parametrize(("seed", "setup"), list(enumerate(AGENTS)))
async def test_a_replay_agrees_with_a_plain_loop_on_rough_candles_with_follow_ups(seed, setup):
    history, series, known = made_up_channel(seed, 30)
    found = await compare(history, series, AGENTS[setup], known)
    assert (found.accepted, found.disagreements) == (30, [])
    assert {"unfilled", "stop_loss", "take_profit"} <= found.endings.keys()


@pytest.mark.parametrize(("name", "posts"), [("crypto-yoda", 100), ("zh-btc-eth", 250)])
async def test_real_calls_are_taken_and_traded_as_a_plain_loop_trades_them(real_data, name, posts):
    """`python -m tests.engine.candles.comparison` takes all the posts."""
    history, series = real_channel(real_data / "replay" / name, posts)
    found = await compare(history, series, AGENTS["ladder"])
    assert found.disagreements == []
    assert found.share_taken >= 0.95
    assert found.accepted - found.endings["unfilled"] > 30


async def test_a_breakout_whose_stop_is_above_the_price_trades(real_data):
    history, series = real_channel(real_data / "failing" / "breakout")
    with closing(Replay(agent(levels="posted"), series, history)) as run:
        (trade,) = (await run.run()).trades
    assert (trade.entry_price, trade.exit_price) == (Decimal("160.16"), 170)
