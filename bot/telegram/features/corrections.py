"""A reply to a trade's card: what it would have changed as a standing rule, and then the rule."""

from aiogram.types import Message

from bot.service.chat.buttons import Button
from bot.service.confirm_tokens import Offer
from bot.service.desk import Service
from bot.service.values import Changes, Replayed, Report, usd
from bot.telegram.feature import Feature
from bot.telegram.progress import showing_progress
from bot.telegram.quoting import quoted
from bot.telegram.screens import Screen, back_to, excerpt, lines, paragraphs
from bot.telegram.taps import TradeTap, agent_button, trade_button
from bot.telegram.turn import ChatTurn, refuse_if_cut
from engine.errors import UserError
from engine.secrets import scrub

feature = Feature("corrections")
_CHANGES_SHOWN = 8


def _trade_replied_to(message: Message) -> str | None:
    """A card is known by its buttons, which Telegram sends with the reply and which no post can carry."""
    card = message.reply_to_message
    if not (card and card.reply_markup and card.from_user and card.from_user.is_bot):
        return None
    data = (button.callback_data or "" for row in card.reply_markup.inline_keyboard for button in row)
    taps = (TradeTap.unpack(one) for one in data if one.startswith(f"{TradeTap.__prefix__}:"))
    return next((tap.trade for tap in taps if tap.do in ("why", "keep")), None)


def _is_correction(message: Message) -> bool:
    typed = message.text and not message.forward_origin and not message.text.lstrip().startswith("/")
    return bool(typed and _trade_replied_to(message))


@feature.message(_is_correction)
async def take_correction(turn: ChatTurn, message: Message) -> Screen:
    turn.refuse_if_late()
    turn.questions.drop(turn.chat_id)
    refuse_if_cut(message, "Write a shorter rule.")
    trade, rule = turn.desk.trade(_trade_replied_to(message) or ""), scrub(message.text or "").strip()
    name = trade.agent
    close = [trade_button(f"Close {trade.symbol}", "close", trade.id)] if trade.active else []
    if turn.desk.agent(name).definition.config.decider == "rules":
        text = paragraphs(
            f"{name} cannot take a correction",
            "Its decider is rules, which reads no standing rule. Change its settings instead.",
        )
        return Screen(text, [[agent_button("Settings", "settings", name)], close, back_to(name)])
    try:
        estimate = turn.desk.estimate_preview(trade, rule)
    except UserError as error:
        outlook, preview = f"There is no preview. {error}", []
    else:
        outlook = f"Preview shows which past decisions it would change. {estimate.summary}"
        preview = [turn.offers.button("Preview", "preview_rule", name, rule=rule, ticks=estimate.tick_ids)]
    text = paragraphs(
        lines(f"A standing rule for {name}?", f"“{excerpt(rule, 500)}”"),
        outlook,
        "Nothing is saved yet. A rule guides later decisions, and closes nothing now.",
    )
    return Screen(text, [preview, [_save_button(turn, name, rule)], close, back_to(name)])


@feature.offer("preview_rule")
async def preview_rule(turn: ChatTurn, offer: Offer) -> Screen:
    name, rule, tick_ids = offer.agent, offer.args["rule"], offer.args["ticks"]
    turn.desk.reruns(name, Changes(rule=rule)).estimate(tick_ids)  # the budget may have been spent since
    async with turn.slow_work("A preview"), showing_progress(turn, "Trying the rule") as progress:
        done = await turn.desk.preview_rule(offer, progress)
    report = Report(done)
    unlisted = len(report.changed) - _CHANGES_SHOWN
    text = paragraphs(
        lines(report.summary, f"“{excerpt(rule, 300)}”"),
        *(_change_text(turn.desk, name, change) for change in report.changed[:_CHANGES_SHOWN]),
        f"And {unlisted} more." if unlisted > 0 else None,
        f"⚠️ {excerpt(report.failed[0].error or '', 300)}" if report.failed else None,
        f"It was cut short after {len(done)} of {len(tick_ids)}." if len(done) < len(tick_ids) else None,
        "A model can also answer the same input differently by chance." if report.changed else None,
        f"This cost {usd(report.cost)}. Nothing was traded, and the rule is not saved yet.",
    )
    return Screen(text, [[_save_button(turn, name, rule)], back_to(name)])


@feature.offer("save_rule")
async def save_rule(turn: ChatTurn, offer: Offer) -> Screen:
    name, rule = offer.agent, offer.args["rule"]
    turn.desk.add_rule(name, rule)
    text = paragraphs(
        lines(f"Saved as a standing rule of {name}", f"“{excerpt(rule, 500)}”"),
        "Every tick sees it from now on. You can withdraw it under Directives.",
    )
    return Screen(text, [[agent_button("Directives", "directives", name)], back_to(name)])


def _save_button(turn: ChatTurn, name: str, rule: str) -> Button:
    return turn.offers.button("Save as a standing rule", "save_rule", name, rule=rule)


def _change_text(desk: Service, name: str, change: Replayed) -> str:
    tick = desk.find_tick(name, change.session, change.tick)
    news = tick.facts["new_posts"] if tick else []
    return lines(
        f"{change.at:%d %b %H:%M} UTC · tick {change.tick}",
        quoted(desk.post(news[-1]), 60) if news else None,
        f"Was: {excerpt(change.before, 100)}",
        f"Now: {excerpt(change.after or '', 100)}",
    )
