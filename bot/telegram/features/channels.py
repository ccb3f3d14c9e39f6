"""Picking an agent's channels and topics: from the account's list, those the bot has seen, or by name."""

import asyncio

from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.desk import Service
from bot.service.values import channel_reference, topic_link, typed_channels
from bot.telegram.feature import Feature
from bot.telegram.features.agents import channel_names
from bot.telegram.features.settings import saved_text
from bot.telegram.screens import Screen, agent_pages, back_to, excerpt, paged, paragraphs
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn
from feeds.errors import FeedError
from feeds.posts import Channel

feature = Feature("channels")
_LISTING_SECONDS = 20
_TOPICS_A_PAGE = 8


async def channel_picker(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    desk = turn.desk
    channels, remark = await channels_on_offer(desk)
    followed = {one: desk.find_channel(channel_reference(one)) for one in desk.channels_asked_for(name)}
    rows: list[tuple[str, Channel | None]] = [(one, None) for one, known in followed.items() if known is None]
    for channel in channels:
        own = (one for one, known in followed.items() if known and known.id == channel.id)
        rows.append((next(own, None) or desk.reference(channel), channel))
    shown, turning = paged(rows, page, agent_pages("channels", name))
    buttons = []
    for reference, chat in shown:
        wanted = reference not in followed
        label = f"{_mark(wanted)} {excerpt(chat.title, 40) if chat else reference}"
        if chat and chat.forum and desk.has_account:
            button = turn.offers.button(
                f"{label} · topics", "topics", name, forum=desk.reference(chat), page=0
            )
        else:
            button = turn.offers.button(label, "follow", name, reference=reference, wanted=wanted, page=page)
        buttons.append([button])
    text = paragraphs(
        f"Channels of {name}",
        f"It follows: {channel_names(desk, desk.agent(name))}",
        "Tap a channel to follow or drop it." if rows else None,
        remark,
    )
    return Screen(
        text, [*buttons, turning, [agent_button("Type a name or link", "add_channel", name)], back_to(name)]
    )


async def topic_picker(turn: ChatTurn, name: str, forum: str, page: int) -> Screen:
    desk, remark = turn.desk, None
    titles = {forum: "The whole group"}
    try:
        async with asyncio.timeout(_LISTING_SECONDS):
            topics = await desk.account().list_topics(forum)
        titles |= {topic_link(forum, topic.id): excerpt(topic.title, 40) for topic in topics}
    except (FeedError, TimeoutError) as error:
        remark = f"⚠️ The topics could not be listed. {str(error) or 'Telegram is slow.'}"
    followed = _followed_in(desk, name, forum)
    titles |= {reference: reference for reference in followed if reference not in titles}
    rows, start = list(titles), page * _TOPICS_A_PAGE
    buttons = []
    for reference in rows[start : start + _TOPICS_A_PAGE]:
        wanted = reference not in followed
        args = {"reference": reference, "wanted": wanted, "page": page, "forum": forum}
        buttons.append([turn.offers.button(f"{_mark(wanted)} {titles[reference]}", "follow", name, **args)])
    turning = [
        turn.offers.button(label, "topics", name, forum=forum, page=other)
        for label, other in (("Previous", page - 1), ("Next", page + 1))
        if 0 <= other * _TOPICS_A_PAGE < len(rows)
    ]
    text = paragraphs(f"Topics of {forum} for {name}", "Tap a topic to follow or drop it.", remark)
    return Screen(text, [*buttons, turning, back_to(name, "channels")])


def _followed_in(desk: Service, name: str, forum: str) -> list[str]:
    chat, asked = desk.find_channel(forum), desk.channels_asked_for(name)
    return [one for one in asked if chat and desk.find_channel(channel_reference(one)) == chat]


def _mark(wanted: bool) -> str:
    return "▫️" if wanted else "✅"


async def channels_on_offer(desk: Service) -> tuple[list[Channel], str | None]:
    joined: list[Channel] = []
    remark = None
    if not desk.has_account:
        remark = "No Telegram account is logged in. A channel shows here once the bot is an admin of it."
        if desk.settings.telegram_web_url:
            remark += " For any public channel, type its @name: it is read through Telegram's web preview."
    else:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                joined = await desk.account().list_channels(groups=True)
        except (FeedError, TimeoutError) as error:
            remark = f"⚠️ The account's channels could not be listed. {str(error) or 'Telegram is slow.'}"
    return desk.channels(joined), remark


@feature.agent_tap("channels")
async def list_channels(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    await turn.toast()
    return await channel_picker(turn, name, tap.page)


@feature.offer("topics")
async def list_topics(turn: ChatTurn, offer: Offer) -> Screen:
    await turn.toast()
    return await topic_picker(turn, offer.agent, offer.args["forum"], offer.args["page"])


@feature.offer("follow")
async def toggle(turn: ChatTurn, offer: Offer) -> Screen:
    name, reference, forum = offer.agent, offer.args["reference"], offer.args.get("forum")
    dropped = {reference}
    if forum and offer.args["wanted"]:  # the whole group and its topics replace each other
        own = _followed_in(turn.desk, name, forum)
        dropped |= {one for one in own if reference == forum or one == channel_reference(one)}
    others = [one for one in turn.desk.channels_asked_for(name) if one not in dropped]
    turn.desk.set_channels(name, [*others, reference] if offer.args["wanted"] else others)
    outcome, page = saved_text(turn, name), offer.args["page"]
    picker = topic_picker(turn, name, forum, page) if forum else channel_picker(turn, name, page)
    return (await picker).under(outcome)


@feature.agent_tap("add_channel")
async def ask_for_channel(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    turn.ask(Question("channel", name))
    return Screen(
        "Send the channel's @name or t.me link. Several can go in one message.", [back_to(name, "channels")]
    )


@feature.answer("channel")
async def add_typed(turn: ChatTurn, question: Question, text: str) -> Screen:
    name = question.subject
    turn.desk.set_channels(name, [*turn.desk.channels_asked_for(name), *typed_channels(text)])
    outcome = saved_text(turn, name)
    return (await channel_picker(turn, name)).under(f"{outcome} /health shows whether it can be read.")
