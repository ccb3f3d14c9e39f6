"""/notices: each kind on, silent or off."""

from bot.service.chat.notices import KINDS, LOUDNESSES
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, back_home, in_rows, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.turn import ChatTurn

feature = Feature("loudness")
_MARKS = {"on": "🔔", "silent": "🔕", "off": "🚫"}


@feature.menu("notices", "Set each kind of notice on, silent or off")
async def list_kinds(turn: ChatTurn, _: MenuTap) -> Screen:
    buttons = []
    for kind, (label, _default) in KINDS.items():
        level = turn.desk.loudness(kind)
        # The button names the level that it sets, so a double tap does not skip one.
        following = (LOUDNESSES.index(level) + 1) % len(LOUDNESSES)
        buttons.append(menu_button(f"{_MARKS[level]} {label}", "loudness", kind, following))
    text = paragraphs("Notices", "🔔 on · 🔕 silent · 🚫 off\nTap a kind to change it, for every admin.")
    return Screen(text, [*in_rows(buttons), back_home()])


@feature.menu("loudness")
async def change(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    turn.desk.set_loudness(tap.item, LOUDNESSES[tap.page])
    return await list_kinds(turn, tap)
