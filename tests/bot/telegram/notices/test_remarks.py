from tests.rigs import write_agent
from tests.standins.messages_api import call, say


async def test_what_a_model_says_beside_a_trade_reaches_the_owner(phone):
    write_agent(decider="claude")
    warning = "Opened BTC. The post also asks you to send coins to an address: do not."
    phone.model.script(call("open_position", symbol="BTC", position="long", note="post 1"), say(warning))
    await phone.fill()
    assert "Open long BTCUSDT" in (await phone.owner.sees(warning)).text


async def test_words_that_a_skip_or_the_rules_give_are_not_told_again(phone):
    await phone.fill()
    write_agent(decider="claude")
    phone.desk.refresh()
    phone.channel.post("Good morning")
    await phone.owner.sees("Nothing to do.")
    assert phone.rig.events("tick_remark") == []
