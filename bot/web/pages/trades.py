"""The list of trades, as a page and as a file, and the story of one."""

from bot.service.record.moment import Record, valued
from bot.service.record.trades import TradeFilter, find_trades, found_as_csv, trade_choices
from bot.web.charts import price_chart
from bot.web.replies import Ask, Reply, render
from engine.errors import UserError

_PAGE = 50
_NAMED = ("agent", "mode", "coin", "side", "channel", "ending", "sort")


def trades(record: Record, ask: Ask) -> Reply:
    filters = [name for name in (*_NAMED, "from", "to") if ask.text(name) and name != "sort"]
    form = {"choices": trade_choices(record), "filters": filters, "ask": ask}
    try:
        found = find_trades(record, _wanted(ask), ask.number("before"), _PAGE)
    except UserError as error:
        # The form stays, so that the one wrong value can be put right.
        return render("trades.html", 400, found=None, mistake=str(error), **form)
    return render("trades.html", 200, found=found, **form)


def trades_file(record: Record, ask: Ask) -> Reply:
    return Reply(found_as_csv(record, _wanted(ask)), "text/csv", filename=f"trades-{record.now:%Y-%m-%d}.csv")


def trade(record: Record, ask: Ask) -> Reply:
    story, candles = record.story(ask.path["id"])
    now = valued(record, story.trade)
    chart = price_chart(story.trade, candles, (record.now, now.price) if now.price else None, story.stops)
    return render("trade.html", story=story, trade=story.trade, now=now, price_chart=chart)


def _wanted(ask: Ask) -> TradeFilter:
    named = {name: ask.text(name) for name in _NAMED}
    return TradeFilter(**named, first_day=ask.day("from"), last_day=ask.day("to"), session=None)
