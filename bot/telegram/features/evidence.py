"""A trade's Why and Chart."""

from bot.charts import drawn, trade_chart
from bot.telegram.feature import Feature
from bot.telegram.quoting import WITHHELD, protected_posts
from bot.telegram.screens import Screen, paragraphs
from bot.telegram.taps import trade_button
from bot.telegram.trade_cards import standing, title
from bot.telegram.turn import ChatTurn
from engine.candles.around_trades import keep_candles, kept_candles
from engine.errors import MarketDataError, UserError
from engine.trading.executors import Executor
from sessions.views.story import trade_story
from sessions.views.story_text import story_text

feature = Feature("evidence")


@feature.trade_tap("why")
async def why(turn: ChatTurn, trade: Executor) -> None:
    workspace = turn.desk.workspace
    dump_id = workspace.ticks.get(trade.tick_id).dump_id if trade.tick_id else None
    protected = bool(protected_posts(workspace, trade.tick_id))
    turn.step_aside()
    story = await turn.desk.read(lambda db: story_text(trade_story(db, trade.id), quote_protected=False))
    text = paragraphs(story, WITHHELD if protected else None)
    await turn.send(Screen(text, [[trade_button("Back", "card", trade.id)]]))
    if dump_id and not protected:
        dump = workspace.dumps.get(dump_id)
        caption = f"The exact status behind {trade.id}"
        await turn.send_file(dump.name.replace(":", "-"), dump.document.text.encode(), caption)


@feature.trade_tap("chart")
async def chart(turn: ChatTurn, trade: Executor) -> None:
    turn.step_aside()  # the next tap may be Stop
    await turn.toast("Drawing…")
    desk = turn.desk
    candles = kept_candles(desk.db, trade.id)
    try:
        candles = await keep_candles(desk.db, desk.engine.prices(trade), trade) or candles
    except MarketDataError:
        if not candles:
            raise
    if not candles:
        raise UserError(f"The exchange has no candles of {trade.symbol} for that time.")
    trade = desk.trade(trade.id)
    heading, facts = title(trade), standing(desk, trade)
    png = await drawn(trade_chart, trade, candles, heading, facts[:70])
    await turn.send_file(f"{trade.id}.png", png, f"{heading} · {facts}")
