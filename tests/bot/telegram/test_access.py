from types import SimpleNamespace

from aiogram.types import Update

from bot.service.chat.login_codes import REMOVED
from bot.service.chat.outbox import Outbox
from bot.service.chat.questions import Question, Questions
from bot.telegram.features import FEATURES
from bot.telegram.routing import make_dispatcher
from bot.telegram.taps import ConfirmButtons, agent_button, menu_button, trade_button
from tests.bot.telegram.phone import OWNER
from tests.bot.telegram.rig import connected
from tests.standins.bot_chats import BotMessage, ShownButton


def try_everything(person, db):
    """Every command, button and kind of message that any feature declares."""
    Questions(db).ask(person.id, Question("directive", "alpha"))
    for text in ("long BTC", REMOVED):
        person.say(text)
    person.forward("#BTC LONG")
    person.say("", document={"file_id": "f", "file_unique_id": "f", "file_name": "result.json"})
    data = ["unknown"]
    for feature in FEATURES:
        for command in feature.commands:
            person.say(f"/{command}")
        data += [menu_button("-", do).data for do in feature.menus]
        data += [agent_button("-", do, "alpha").data for do in feature.agent_taps]
        data += [trade_button("-", do, "T1").data for do in feature.trade_taps]
        data += [ConfirmButtons(db).button("-", action, "alpha").data for action in feature.offers]
    message = BotMessage(1, 1, "A menu", [], [], False, False, None)
    card = [[{"text": "Why", "callback_data": trade_button("Why", "why", "T1").data}]]
    person.reply_to(BotMessage(2, 1, "A card", [], card, False, False, None), "no memecoins")
    for one in data:
        person.tap(ShownButton(message, one))


async def test_every_registered_handler_is_among_those_tried(phone):
    async with connected() as elsewhere:
        try_everything(elsewhere.user(8), phone.desk.db)
        updates = [Update.model_validate(update) for update in elsewhere.unconfirmed]
        dispatcher = make_dispatcher(phone.desk, Outbox(phone.desk.db))
        handlers = [
            (kind, handler)
            for router in dispatcher.chain_tail
            for kind, observer in router.observers.items()
            for handler in observer.handlers
            if kind != "update"
        ]
        turn = SimpleNamespace(questions=Questions(phone.desk.db), chat_id=9)
        given = {"bot": elsewhere.bot, "turn": turn}
        assert len(handlers) > len(FEATURES)
        for kind, handler in handlers:
            for update in updates:
                if update.event_type == kind and (await handler.check(update.event, **given))[0]:
                    break
            else:
                raise AssertionError(f"nothing tried reaches {handler.callback}")


async def test_a_stranger_and_an_admin_in_a_group_get_no_reply_and_change_nothing(phone):
    await phone.fill()
    await phone.settled()
    calls, events = len(phone.telegram.calls), phone.desk.db.head()[0]
    for person in (phone.telegram.user(8), phone.telegram.group(-500, OWNER)):
        try_everything(person, phone.desk.db)
    await phone.settled()
    assert {call.method for call in phone.telegram.calls[calls:]} == {"getUpdates"}
    assert not phone.desk.db.events_after(events)
    assert not phone.desk.db.value("SELECT count(*) FROM offers WHERE used")


async def test_the_command_menu_is_shown_to_admins_only(phone):
    await phone.settled()
    (call,) = phone.telegram.calls_to("setMyCommands")
    assert f'"chat_id": {OWNER}' in call.form["scope"]
