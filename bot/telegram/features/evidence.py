"""A trade's Why and Chart."""

from bot.charts import drawn, trade_chart
from bot.service.protected_posts import WITHHELD
from bot.service.values import Executor
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, paragraphs
from bot.telegram.taps import trade_button
from bot.telegram.trade_cards import standing, title
from bot.telegram.turn import ChatTurn

feature = Feature("evidence")


@feature.trade_tap("why")
async def why(turn: ChatTurn, trade: Executor) -> None:
    turn.step_aside()
    text = paragraphs(
        await turn.desk.story(trade), WITHHELD if turn.desk.protected_posts(trade.tick_id) else None
    )
    await turn.send(Screen(text, [[trade_button("Back", "card", trade.id)]]))
    if dump := turn.desk.status_behind(trade):
        caption = f"The exact status behind {trade.id}"
        await turn.send_file(dump.name.replace(":", "-"), dump.document.text.encode(), caption)


@feature.trade_tap("chart")
async def chart(turn: ChatTurn, trade: Executor) -> None:
    turn.step_aside()  # the next tap may be Stop
    await turn.toast("Drawing…")
    candles = await turn.desk.candles(trade)
    trade = turn.desk.trade(trade.id)
    heading, facts = title(trade), standing(turn.desk, trade)
    png = await drawn(trade_chart, trade, candles, heading, facts[:70])
    await turn.send_file(f"{trade.id}.png", png, f"{heading} · {facts}")
