from collections import deque
from dataclasses import replace

from bot.telegram.setting_help import HELP
from bot.telegram.taps import agent_button
from bot.telegram.trade_cards import trade_card
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from sessions.agents.config import AgentConfig
from sessions.templates import template_names
from tests.bot.telegram.phone import Typed
from tests.rigs import home, write_agent
from tests.standins.bot_chats import ShownButton
from tests.standins.messages_api import call, say
from tests.waiting import eventually

MARKUP = "#BTC_USDT *x10 <3 [vip"


def config(phone):
    return phone.desk.agent("alpha").definition.config


async def test_every_menu_opens_in_place_and_offers_back(phone):
    name = "агент-" + "я" * 34
    write_agent(name, "Follow calls.")
    await phone.fill(name=name)
    phone.desk.inject_directive(name, "be careful")
    await phone.owner.sees("answered")
    menu = await phone.do("/start")
    acting = {"stop", "pause", "close", "closeall_now", "loudness", "chart", "equity", "verdict"}
    seen, waiting, unfinished = set(), deque([menu]), deque()
    while waiting or unfinished:
        for button in (one for row in (waiting.pop().buttons if waiting else ()) for one in row):
            kind, do, *_ = button["callback_data"].split(":")
            if kind != "o" and do not in acting and (kind, do) not in seen and button["text"] != "alpha":
                seen.add((kind, do))
                unfinished.append(button["callback_data"])
        if unfinished and (shown := await phone.do(ShownButton(menu, unfinished.popleft()))):
            assert shown.document or "Back" in shown.labels or shown.text.startswith("signaldesk"), shown.text
            waiting.append(shown)
    assert len(seen) > 30
    assert menu.edits > 25
    assert not phone.rig.events("bot_update_failed")


async def test_a_setting_is_read_as_typed_checked_and_saved_beside_the_owners_comments(phone):
    path = home().agent_file("alpha")
    path.write_text("---\n# mine\ndecider: rules\nstop_loss_pct: 5  # tight\n---\nFollow calls.\n")
    await phone.do("/agent alpha", "Settings", "stop_loss_pct")
    assert "ambiguous" in (await phone.do(Typed("1,500"))).text
    assert "stop_loss_pct is 1.5" in (await phone.do(Typed("1,5"))).text
    await phone.do("approval", "on", "Strategy", "Add to it", Typed("No memecoins."))
    assert config(phone).approval
    assert path.read_text() == (
        "---\n# mine\ndecider: rules\nstop_loss_pct: 1.5  # tight\napproval: true\n---\n\n"
        "Follow calls.\n\nNo memecoins.\n"
    )


async def test_a_long_strategy_comes_as_a_file_and_never_in_cut_parts(phone):
    await phone.do("/agent alpha", "Settings", "Strategy", "Replace it", Typed("x" * 4096), Typed("the tail"))
    assert phone.desk.agent("alpha").definition.strategy == ""
    await phone.do("/agent alpha", "Settings", "Strategy", "Replace it")
    for content in ("é".encode("utf-16"), ("\ufeff" + "A rule.\r\n" * 900).encode()):
        phone.owner.say("", document=phone.telegram.add_file(content))
        await phone.settled()
    assert phone.count("not UTF-8") == 1
    assert phone.desk.agent("alpha").definition.strategy == ("A rule.\n" * 900).strip()
    assert "2/3 ›" in (await phone.do("Strategy")).labels


async def test_a_broken_agent_file_is_told_and_can_be_mended_from_the_phone(phone):
    write_agent("beta", stop_los_pct=3)
    assert "stop_loss_pct" in (await phone.do("/agent", "beta")).text
    await phone.owner.sees("The agent.md of beta cannot be used")
    assert "between two lines" in (await phone.do("Edit agent.md", Typed("hello"))).text
    assert "New Session" in (await phone.do(Typed("---\nstop_loss_pct: 3\n---"))).labels


async def test_channels_are_picked_from_the_accounts_list_or_typed(phone, account):
    private = [account.add_channel(title=f"Private {number:02}") for number in range(12)][-1]
    account.add_channel("other", joined=False)
    await phone.do("/agent alpha", "Settings", "Channels", "✅ Calls")
    assert (config(phone).channels, config(phone).require_source) == ((), True)
    assert "It follows no channel" in (await phone.do("/agent alpha")).text
    await phone.do("2/2 ›", "Private 11", "Type a name or link")
    assert "is not a channel" in (await phone.do(Typed("???"))).text
    await phone.do(Typed("https://t.me/Other/15"))
    assert config(phone).channels == (str(private.id), "https://t.me/other/15")  # it may be a topic
    assert phone.desk.agent("alpha").definition.channels == (str(private.id), "@other")
    await eventually(lambda: phone.desk.workspace.posts.channels.cursor(private.id) is not None)
    await phone.desk.start("alpha")
    await phone.priced()
    private.post("#BTC LONG now")
    assert "Private 11, 0s after the post" in (await phone.owner.sees("opened")).text
    await phone.do("Type a name or link", Typed("@nosuch"))
    await phone.owner.sees("@nosuch cannot be read")
    assert "can read no channel at @nosuch" in (await phone.do("/agent alpha")).text


async def test_every_template_is_described_and_makes_an_agent(phone):
    for template in template_names():
        label = template.replace("_", " ").capitalize()
        assert f"\n{label} " in (await phone.do("/new")).text
        assert f"{template} is created" in (await phone.do(label, Typed(template))).text


def test_every_setting_is_explained():
    assert set(AgentConfig.model_fields) - set(HELP) == {"channels"}


async def test_long_text_full_of_markup_arrives_as_text_also_through_a_flood(phone):
    write_agent(decider="claude")
    note = f"{MARKUP} 🚀\n" * 150
    phone.model.script(call("open_position", symbol="BTC", position="long", note=note), say("x" * 6000))
    phone.telegram.fail("sendMessage", 429, "Too Many Requests", retry_after=0, times=1)
    _, card = await phone.fill(MARKUP)
    assert MARKUP in card.text
    await eventually(lambda: phone.rig.events("tick"))
    await phone.do("Why")
    assert sum(text.count("<3 [vip 🚀") for text in phone.owner.texts) >= 150
    page = await phone.do("/agent alpha", "Snapshots", "Tick 1")
    assert MARKUP in page.text
    phone.telegram.fail("editMessageText", 502, "Bad Gateway")
    phone.telegram.fail("sendMessage", 502, "Bad Gateway")
    await phone.do("›")
    assert phone.count("Tick 1 ·") == 2
    assert not any("too long" in refusal or "parse" in refusal for refusal in phone.telegram.refusals)


async def test_the_feed_does_not_call_an_album_edited(phone):
    phone.channel.album("Two charts")
    posts = phone.desk.workspace.posts
    await eventually(lambda: any(len(post.images) == 2 for post in posts.window(phone.channel.id)))
    feed = (await phone.do("/feed")).text
    assert "Two charts" in feed
    assert "edited" not in feed


async def test_a_forwarded_album_is_tried_as_one_post(phone):
    write_agent(decider="claude")
    for part in phone.telegram.channel(-1009, admin=False).album("BTC long", 2):
        origin = {"type": "hidden_user", "date": part["date"], "sender_user_name": "Someone"}
        phone.owner.say(
            part.get("caption", ""), forward_origin=origin, photo=part["photo"], media_group_id="1"
        )
    await phone.settled()
    await phone.do("alpha")
    (request,) = phone.model.requests
    assert [block["type"] for block in request["messages"][0]["content"]].count("image") == 2


async def test_a_dry_run_uses_nothing_up_and_run_once_is_a_real_tick(phone):
    await phone.do("/agent alpha", "New Session")
    assert "Nothing was traded" in (await phone.do("Dry run")).text
    assert not phone.rig.events("tick")
    assert "Tick 1: Hold" in (await phone.do("Run once")).text
    assert (
        "1. Wait for a close" in (await phone.do("Learnings", "Add a lesson", Typed("Wait for a close"))).text
    )
    await phone.do("Edit 1", Typed("Wait for a daily close"))
    assert phone.desk.workspace.learnings("alpha").all() == ["Wait for a daily close"]
    await phone.do("Delete 1")
    assert not phone.desk.workspace.learnings("alpha").all()


async def test_cards_and_help_name_the_exchange_and_its_currency(phone, monkeypatch):
    await phone.fill()
    assert "USDT for each entry." in (await phone.do("/agent alpha", "Settings", "position_cost")).text
    monkeypatch.setattr(EXCHANGES[DEFAULT_EXCHANGE], "title", "Elsewhere")
    assert "demo is Elsewhere's demo account" in (await phone.do("/agent alpha", "Settings", "mode")).text
    with monkeypatch.context() as other:  # with no await inside, so that the running desk never sees it
        other.setattr(EXCHANGES[DEFAULT_EXCHANGE], "quote", "USDC")
        (trade,) = phone.desk.active_trades()
        cards = trade_card(phone.desk, replace(trade, symbol="BTCUSDC")).text, phone.desk.quote("alpha")
    assert all("USDC" in text and "USDT" not in text for text in cards)


async def test_the_keys_of_following_a_call_are_set_from_the_phone(phone):
    typed = {
        "risk_per_trade": "1,5%",
        "leverage": "5x",
        "entry_shares": "50/30/20",
        "entry_expiry_hours": "48",
        "exclude_symbols": "doge, eth",
        "min_daily_volume": "5m",
    }
    tapped = {"entries": "ladder", "stop_after_target": "off", "opposite_call": "both", "costs": "exchange"}
    shown = {"risk_per_trade": "1.5%", "leverage": "5", "entry_shares": "50, 30, 20"}
    shown |= {"exclude_symbols": "DOGEUSDT, ETHUSDT", "min_daily_volume": "5000000"}
    write_agent(market="futures", levels="posted")
    menu = await phone.do("/agent alpha")
    for key, value in (tapped | typed).items():
        button = ShownButton(menu, agent_button(key, "setting", "alpha", key).data)
        saved = await phone.do(button, Typed(value) if key in typed else value)
        assert f"{key} is {shown.get(key, value)}." in saved.text
    assert "risks 1.5% a trade" in (await phone.do("/agent alpha")).text
