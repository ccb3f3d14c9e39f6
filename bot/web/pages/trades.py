"""The list of trades, and the story of one."""

from bot.service.record.moment import Record, valued
from bot.web.charts import price_chart
from bot.web.replies import Ask, Reply, render

_PAGE = 50


def trades(record: Record, ask: Ask) -> Reply:
    rows, before = record.trades(ask.text("agent"), ask.text("mode"), ask.number("before"), _PAGE)
    return render("trades.html", rows=rows, older=ask.older(before), agents=record.agent_names(), ask=ask)


def trade(record: Record, ask: Ask) -> Reply:
    story, candles = record.story(ask.path["id"])
    now = valued(record, story.trade)
    chart = price_chart(story.trade, candles, (record.now, now.price) if now.price else None)
    return render(
        "trade.html", story=story, trade=story.trade, now=now, price_chart=chart, reached=now.reached
    )
