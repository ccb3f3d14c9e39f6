"""/profit: totals, days, weeks and the equity chart, for each mode by itself."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby

from bot.charts import drawn, equity_chart
from bot.service.channel_profit import ChannelRow
from bot.service.hands.results import Split
from bot.service.hands.twins import twins_text
from bot.service.profit import DAY, WEEK, ModeProfit
from bot.service.values import MODES, drawdowns
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, back_home, in_rows, lines, menu_pages, paged, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.trade_cards import channel_name, pnl_text
from bot.telegram.turn import ChatTurn
from engine.clock import duration_text
from engine.money import signed

feature = Feature("profit")
_PERIODS = 7
_SPANS = {"days": (DAY, "Net profit by UTC day"), "weeks": (WEEK, "Net profit by week, from Monday")}


@feature.menu("profit", "Profit by day, week, channel, coin and side")
async def totals(turn: ChatTurn, _: MenuTap) -> Screen:
    now, held = turn.desk.clock.now(), {mode: turn.desk.open_result(mode) for mode in MODES}
    turn.step_aside()  # the next tap may be Stop
    found = await turn.desk.profit(lambda books: [_summary(book, now, held[book.mode]) for book in books])
    sections = found or ["Nothing has traded yet."]
    views = {"By day": "days", "By week": "weeks", "By channel": "by_channel"}
    views |= {"By coin": "by_coin", "By side": "by_side", "Live vs paper": "twins", "Equity chart": "equity"}
    buttons = [*in_rows([menu_button(label, do) for label, do in views.items()], 3), back_home()]
    return Screen(paragraphs("Profit, net of fees, funding and model cost", *sections), buttons)


@feature.menu("days")
@feature.menu("weeks")
async def by_period(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.step_aside()
    now = turn.desk.clock.now()
    return await turn.desk.profit(lambda books: _periods_screen(books, now, tap))


def _periods_screen(found: list[ModeProfit], now: datetime, tap: MenuTap) -> Screen:
    span, heading = _SPANS[tap.do]
    until = now - tap.page * _PERIODS * span
    sections = [
        lines(book.mode.upper(), *(_period(*period) for period in book.periods(until, span, _PERIODS)))
        for book in found
    ]
    turning = [menu_button("‹ Newer", tap.do, page=tap.page - 1)] if tap.page else []
    if any(_has_more(book, until, span) for book in found):
        turning.append(menu_button("Older ›", tap.do, page=tap.page + 1))
    return Screen(paragraphs(heading, *sections), [turning, [menu_button("Back", "profit")]])


@feature.menu("by_channel")
async def by_channel(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.step_aside()
    return await turn.desk.profit_by_channel(lambda rows: _channels_screen(rows, tap))


def _channels_screen(rows: list[ChannelRow], tap: MenuTap) -> Screen:
    shown, turning = paged(rows, tap.page, menu_pages("by_channel"), 5)
    sections = [_channel_summary(row) for row in shown] or ["No trade has closed yet."]
    return Screen(paragraphs("Net profit by channel", *sections), [turning, [menu_button("Back", "profit")]])


@feature.menu("by_coin")
@feature.menu("by_side")
async def by_share(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.step_aside()
    split: Split = "coin" if tap.do == "by_coin" else "side"
    shown, turning = paged(await turn.desk.profit_shares(split), tap.page, menu_pages(tap.do), 20)
    sections = [
        lines(
            mode.upper(),
            *(
                f"{one.name}: {pnl_text(one.result, one.currency)} · won {one.wins} of {one.trades}"
                for one in rows
            ),
        )
        for mode, rows in groupby(shown, lambda one: one.mode)
    ]
    heading = f"Closed trades by {split}, net of fees and funding"
    text = paragraphs(heading, *(sections or ["No trade has closed yet."]))
    return Screen(text, [turning, [menu_button("Back", "profit")]])


@feature.menu("twins")
async def against_paper(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.step_aside()
    shown, turning = paged(await turn.desk.twins(), tap.page, menu_pages("twins"), 5)
    none = "No agent has a twin. On an agent's card, tap More: promote a paper agent, or copy a live one."
    sections = [twins_text(one) for one in shown] or [none]
    text = paragraphs("Live against paper, on the same calls", *sections)
    return Screen(text, [turning, [menu_button("Back", "profit")]])


@feature.menu("equity")
async def send_charts(turn: ChatTurn, _: MenuTap) -> None:
    turn.step_aside()
    traded = await turn.desk.profit(lambda books: [(book, book.curve()) for book in books if book.results])
    await turn.toast("Drawing…" if traded else "No trade has closed yet, so there is nothing to draw.")
    for book, curve in traded:
        heading = f"{book.mode.upper()} · {pnl_text(curve[-1][1], book.currency)}"
        facts = f"Trades: {len(book.results)} · net of fees and model cost"
        png = await drawn(equity_chart, curve, turn.desk.clock.now(), heading, facts, book.currency)
        await turn.send_file(f"equity-{book.mode}.png", png, heading)


def _has_more(book: ModeProfit, until: datetime, span: timedelta) -> bool:
    oldest_shown = book.periods(until, span, _PERIODS)[-1][0]
    return any(at < oldest_shown for at, _ in book.results[:1] + book.model_charges[:1])


def _period(start: datetime, book: ModeProfit) -> str:
    trades = f" · won {book.wins} of {len(book.results)}" if book.results else ""
    net = pnl_text(book.net, book.currency) if book.results or book.model_charges else "–"
    return f"{start:%a %d %b}: {net}{trades}"


def _summary(book: ModeProfit, now: datetime, unrealised: Decimal | None) -> str:
    today, week = (book.periods(now, span, 1)[0][1] for span in (DAY, WEEK))
    return lines(
        f"{book.mode.upper()}: {pnl_text(book.net, book.currency)}",
        f"Today {signed(today.net)} · this week {signed(week.net)}",
        _record(book),
        "Open positions: no current price" if unrealised is None else None,
        f"Open positions, not counted: {signed(unrealised)}" if unrealised else None,
    )


def _channel_summary(row: ChannelRow) -> str:
    book, delays = row.profit.book, sorted(row.profit.delays)
    net = pnl_text(book.net, book.currency)
    if row.channel is None:
        return lines(f"{book.mode.upper()} · not from a post: {net}", _record(book))
    return lines(
        f"{book.mode.upper()} · {channel_name(row.channel)}: {net}",
        _record(book),
        f"Post to fill: {duration_text(delays[len(delays) // 2])} (median)" if delays else None,
        f"Posts edited: {row.edited} · deleted: {row.deleted}",
    )


def _record(book: ModeProfit) -> str:
    amounts = [amount for _, amount in book.results]
    parts = f"Closed trades {signed(book.trading)} · model cost {book.model_cost:.2f}"
    if not amounts:
        return parts
    return lines(
        parts,
        f"Won {book.wins} of {len(amounts)} · best {signed(max(amounts))} · worst {signed(min(amounts))}",
        f"Without the best trade: {signed(book.net - max(amounts))}",
        f"Deepest drawdown: {max(depth for _, depth in drawdowns(book.curve())):.2f}",
    )
