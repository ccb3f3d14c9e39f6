"""The home screen, /help and /cancel."""

from bot.telegram import features
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, back_home, in_rows, lines, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.turn import ChatTurn

feature = Feature("guide")
_HOME = (
    "status",
    "positions",
    "open",
    "balance",
    "trades",
    "profit",
    "verdict",
    "feed",
    "health",
    "notices",
    "help",
)


@feature.menu("home")
@feature.menu("start", "")
async def home(turn: ChatTurn, _: MenuTap) -> Screen:
    running = sum(agent.state == "running" for agent in turn.desk.loaded_agents.values())
    if turn.desk.agent_names():
        text = f"Agents running: {running}. Positions: {len(turn.desk.active_trades())}."
        first = menu_button("Agents", "agent")
    else:
        text = "An agent reads your channels and trades their calls, on paper until you say otherwise."
        first = menu_button("Create agent", "new")
    return Screen(
        paragraphs("signaldesk", text), in_rows([first, *(menu_button(do.title(), do) for do in _HOME)], 3)
    )


@feature.menu("cancel", "Stop waiting for my text")
async def cancel(turn: ChatTurn, tap: MenuTap) -> Screen:
    # Any command drops the open question, so nothing is left to do.
    return Screen("No message is awaited now.", [back_home()])


@feature.menu("help", "What the bot can do")
async def show_help(turn: ChatTurn, _: MenuTap) -> Screen:
    text = paragraphs(
        "Commands",
        lines(*(f"/{name} – {words}" for name, words in features.command_menu().items())),
        "While the desk is down, a tap is lost within minutes. A typed /closeall now, /close, /stop or "
        "/pause waits a day for it.",
        "Forward me any post to see what an agent would do with it. Only Trade this can trade it.",
        "Reply to a trade's card with a correction, to try it on past decisions and keep it as a rule.",
        "Never send a Telegram login code here: it stops working once it is in a chat.",
    )
    return Screen(text, [back_home()])
