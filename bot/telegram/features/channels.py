"""Picking an agent's channels: from the account's list, from those the bot has seen, or by name."""

import asyncio

from bot.service.chat.questions import Question
from bot.service.confirm_tokens import Offer
from bot.service.desk import Service
from bot.service.values import typed_channels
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


async def channel_picker(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    desk = turn.desk
    channels, remark = await channels_on_offer(desk)
    followed, find = desk.channels_asked_for(name), desk.find_channel
    titles = {reference: reference for reference in followed if find(reference) is None}
    for channel in channels:
        own = (one for one in followed if (known := find(one)) and known.id == channel.id)
        titles[next(own, None) or desk.reference(channel)] = excerpt(channel.title, 40)
    shown, turning = paged(list(titles), page, agent_pages("channels", name))
    buttons = []
    for reference in shown:
        wanted = reference not in followed
        label = f"{'▫️' if wanted else '✅'} {titles[reference]}"
        buttons.append(
            [turn.offers.button(label, "follow", name, reference=reference, wanted=wanted, page=page)]
        )
    text = paragraphs(
        f"Channels of {name}",
        f"It follows: {channel_names(desk, desk.agent(name))}",
        "Tap a channel to follow or drop it." if titles else None,
        remark,
    )
    return Screen(
        text, [*buttons, turning, [agent_button("Type a name or link", "add_channel", name)], back_to(name)]
    )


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
                joined = await desk.account().list_channels()
        except (FeedError, TimeoutError) as error:
            remark = f"⚠️ The account's channels could not be listed. {str(error) or 'Telegram is slow.'}"
    return desk.channels(joined), remark


@feature.agent_tap("channels")
async def list_channels(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    await turn.toast()
    return await channel_picker(turn, name, tap.page)


@feature.offer("follow")
async def toggle(turn: ChatTurn, offer: Offer) -> Screen:
    reference = offer.args["reference"]
    others = [one for one in turn.desk.channels_asked_for(offer.agent) if one != reference]
    turn.desk.set_channels(offer.agent, [*others, reference] if offer.args["wanted"] else others)
    outcome = saved_text(turn, offer.agent)
    return (await channel_picker(turn, offer.agent, offer.args["page"])).under(outcome)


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
