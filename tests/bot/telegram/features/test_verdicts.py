import asyncio
import io
from datetime import timedelta

from PIL import Image

from bot.service.history.watch import VerdictWatch
from engine.errors import UserError
from sessions.verdict.store import list_verdicts, load_verdict
from sessions.verdict.text import phone_text
from tests.bot.telegram.phone import Typed
from tests.rigs import home
from tests.sessions.verdict.channels import both_ways, channel, prophet, write_export
from tests.waiting import eventually


async def test_a_picked_channel_is_judged_in_one_message_with_a_chart_and_no_model_call(phone, account):
    tips = account.add_channel(title="Private <tips>")
    tips.post("long BTC", at=phone.clock.now() - timedelta(hours=3), push=False)
    menu = await phone.do("/verdict")
    chart = await phone.do("Private <tips>")
    (stored,) = list_verdicts(home())
    assert menu.text == phone_text(load_verdict(home(), stored))
    assert menu.text.startswith("TOO EARLY: Private <tips>")
    assert Image.open(io.BytesIO(chart.photo)).format == "PNG"
    assert phone.owner.messages == [menu, chart]
    assert not phone.model.requests
    failed = await phone.do("Back", "Type a name or link", Typed("t.me/nosuch"))
    assert failed.text.startswith("⚠️ No verdict on t.me/nosuch")


async def test_an_agent_is_judged_from_its_card_which_stays_and_a_channel_needs_the_login(phone):
    card = await phone.do("/agent alpha", "New Session")
    assert (await phone.do("Verdict")).text.startswith("TOO EARLY: alpha")
    assert "Stop" in card.labels
    menu = await phone.do("/verdict")
    assert menu.labels == ["🤖 alpha", "Back"]
    assert "signaldesk login" in menu.text
    assert "signaldesk login" in (await phone.do("/verdict @tips")).text


async def test_one_verdict_runs_at_a_time_shows_its_progress_and_never_holds_up_stop(phone, monkeypatch):
    release, runs = asyncio.Event(), []

    async def slow(desk, subject, progress, **options):
        runs.append(subject)
        progress("Fetching candles", 0.4)
        await release.wait()
        raise UserError("The exchange is down.")

    monkeypatch.setattr("bot.service.history.in_desk.verdict_for", slow)
    await phone.do("/agent alpha", "New Session")
    phone.owner.tap("Verdict")
    shown = await phone.owner.sees("Fetching candles\n▰▰▰▰▱▱▱▱▱▱ 40%")
    phone.owner.tap("Verdict")
    phone.owner.tap("Stop")
    await phone.owner.sees("Stopped.")
    assert (runs, phone.count("under way already")) == (["alpha"], 1)
    release.set()
    await phone.settled()
    assert "The exchange is down." in shown.text
    await phone.do("Verdict")
    assert len(runs) == 2


async def test_a_forwarded_post_names_the_channel_and_the_button_starts_one_paper_agent(phone, account):
    account.calls.post("long BTC", at=phone.clock.now() - timedelta(days=40), push=False)
    account.calls.post("short BTC", at=phone.clock.now() - timedelta(hours=3), push=False)
    await phone.do("/verdict")
    phone.owner.forward(phone.channel.post("hello"))
    first = await phone.owner.sees("TOO EARLY")
    await phone.settled()
    assert "Book (trades)" in (await phone.do("The figures")).text
    await phone.do("30 days")
    await phone.do("As an agent", "🤖 alpha")
    found = [load_verdict(home(), one) for one in list_verdicts(home())]
    assert sorted((len(one.calls), list(one.ways)) for one in found) == [
        *((1, ["agent"]), (1, ["posted", "fixed"]), (2, ["posted", "fixed"])),
    ]
    start = phone.owner.button("Start a paper agent", first)
    assert "follows it on paper" in (await phone.do(start)).text
    (name,) = set(phone.desk.agent_names()) - {"alpha"}
    follower = phone.desk.agent(name)
    assert (follower.state, follower.definition.config.mode) == ("running", "paper")
    assert follower.definition.channels == ("@calls",)
    phone.desk.stop(name)
    assert "has its agent already" in (await phone.do(start)).text
    assert (follower.state, len(phone.desk.agent_names())) == ("stopped", 2)


async def test_an_uploaded_export_is_judged_and_a_bad_one_is_explained(phone, tmp_path):
    async def upload(name, content, caption=""):
        phone.owner.say(caption, document=phone.telegram.add_file(content) | {"file_name": name})
        await phone.settled()

    export = write_export(tmp_path / "result.json", channel((2, "hello"))).read_bytes()
    await upload("result.json", export)
    assert phone.count("TOO EARLY: Calls") == 1
    await upload("result.json", b"{")
    assert phone.owner.last.text.startswith("⚠️ No verdict on result.json")
    assert "/tmp" not in phone.owner.last.text
    await upload("chat.zip", export, "/verdict")
    assert "not an archive" in phone.owner.last.text
    assert "1 to 3650 days" in (await phone.do("/verdict @calls 0")).text
    assert "whole record" in (await phone.do("/verdict alpha 30d")).text


async def test_a_running_agent_s_turn_to_avoid_is_told_once(phone, monkeypatch):
    losing, asked = both_ways(*prophet(25, "short")), []

    async def verdict_for(desk, name, **options):
        asked.append(name)
        return losing

    async def close_a_trade():
        account = phone.desk.agent("alpha").definition.account()
        trade = phone.desk.engine.open_position(account, "BTCUSDT", "long", "")
        await eventually(lambda: phone.desk.trade(trade.id).status == "open")
        phone.desk.engine.request_close(trade.id, "")
        await eventually(lambda: phone.desk.trade(trade.id).status == "closed")

    monkeypatch.setattr("bot.service.history.in_desk.verdict_for", verdict_for)
    monkeypatch.setattr("bot.service.history.watch._LEAST_TRADES", 1)
    watch = VerdictWatch(phone.desk)
    await phone.desk.start("alpha")
    await phone.priced()
    await watch.look()
    for _ in range(2):
        await close_a_trade()
        await watch.look()
    assert asked == ["alpha"]
    monkeypatch.setattr(phone.clock, "_now", phone.clock.now() + timedelta(days=1))
    await watch.look()
    assert asked == ["alpha"] * 2
    notice = await phone.owner.sees("The verdict on alpha has turned to avoid")
    await phone.settled()
    assert losing.next_step in notice.text and phone.count("turned to avoid") == 1
