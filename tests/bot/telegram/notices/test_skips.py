from datetime import timedelta

import pytest

from tests.bot.telegram.phone import Typed
from tests.rigs import write_agent

HOLD = "#BTC LONG now"


@pytest.mark.parametrize(
    ("settings", "posts", "words", "key"),
    [
        ({}, [HOLD, "#BTC SHORT now"], "It is opposite to your BTCUSDT trade.", "opposite_call"),
        ({}, [HOLD, "Buy more #BTC now"], "You hold BTCUSDT already.", "max_positions_per_symbol"),
        ({"symbols": ["ETH"]}, [HOLD], "BTCUSDT is not among this agent's coins", "symbols"),
        ({"exclude_symbols": ["BTC"]}, [HOLD], "You have excluded BTCUSDT.", "exclude_symbols"),
        ({"require_stop": True}, [HOLD], "The BTCUSDT call gives no stop.", "require_stop"),
        ({"max_open_positions": 1}, [HOLD, "#ETH LONG now"], "No room for ETHUSDT", "max_open_positions"),
        ({"capital": 150}, [HOLD, "#ETH LONG now"], "the capital is tied up", "capital"),
    ],
)
async def test_a_skip_says_why_and_opens_the_setting_that_fixes_it(phone, settings, posts, words, key):
    write_agent(**settings)
    await phone.desk.start("alpha")
    await phone.priced()
    for number, text in enumerate(posts, 1):
        phone.channel.post(text)
        notice = await phone.owner.sees(f"t.me/calls/{number}")
    assert words in notice.text
    label, *_, anyway = notice.labels
    assert anyway.startswith("Trade anyway")
    assert (await phone.do(label)).text.startswith(f"{key} of alpha")
    assert words in (await phone.do("/agent alpha", "Skips")).text


async def test_an_old_call_is_called_old_and_a_live_agents_fix_waits_for_confirm(live_keys, phone):
    write_agent(mode="live", max_signal_age_minutes=10)
    await phone.desk.start("alpha", confirmed=True)
    phone.channel.post(HOLD, date=phone.clock.now() - timedelta(minutes=11))
    assert "No fresh post" not in (await phone.owner.sees("The BTCUSDT call was too old")).text
    await phone.do("Allow older calls", Typed("60"))
    assert phone.desk.agent("alpha").definition.config.max_signal_age_minutes == 10
    await phone.do("Confirm")
    assert phone.desk.agent("alpha").definition.config.max_signal_age_minutes == 60


async def test_a_live_agent_is_given_all_coins_only_after_confirm(live_keys, phone):
    write_agent(mode="live", symbols=["ETH"])
    await phone.desk.start("alpha", confirmed=True)
    phone.channel.post(HOLD)
    await phone.owner.offered("Choose coins")
    await phone.do("Choose coins", "all")
    assert "symbols: ETHUSDT → " in (await phone.owner.offered("Confirm")).text
    assert phone.desk.agent("alpha").definition.symbols == ("ETHUSDT",)
    await phone.do("Confirm")
    assert phone.desk.agent("alpha").definition.config.symbols == "all"
