import asyncio
import io
from datetime import timedelta

from PIL import Image

from engine.errors import UserError
from sessions.verdict.store import list_verdicts, load_verdict
from sessions.verdict.text import phone_text
from tests.bot.telegram.phone import Typed
from tests.rigs import home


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

    async def slow(desk, subject, progress):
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
