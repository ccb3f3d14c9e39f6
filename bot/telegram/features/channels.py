"""Picking an agent's channels: from the account's list, from those the bot has seen, or by name."""

import asyncio
from collections.abc import Sequence

from bot.service.desk import Desk
from bot.telegram.feature import Feature
from bot.telegram.features.agents import channel_names
from bot.telegram.features.settings import save
from bot.telegram.offers import Offer
from bot.telegram.questions import Question
from bot.telegram.screens import Screen, agent_pages, back_to, excerpt, paged, paragraphs
from bot.telegram.taps import AgentTap, agent_button
from bot.telegram.turn import ChatTurn
from feeds.errors import FeedError
from feeds.posts import Channel
from sessions.agents.config import typed_channels
from sessions.agents.edits import with_setting

feature = Feature("channels")
_LISTING_SECONDS = 20


async def channel_picker(turn: ChatTurn, name: str, page: int = 0) -> Screen:
    desk = turn.desk
    channels, remark = await channels_on_offer(desk)
    followed, find = _asked_for(desk, name), desk.workspace.posts.channels.find
    titles = {reference: reference for reference in followed if find(reference) is None}
    for channel in channels:
        own = (one for one in followed if (known := find(one)) and known.id == channel.id)
        titles[next(own, None) or _reference(desk, channel)] = excerpt(channel.title, 40)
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


async def channels_on_offer(desk: Desk) -> tuple[list[Channel], str | None]:
    joined: list[Channel] = []
    remark = None
    if desk.account_feed is None:
        remark = "No Telegram account is logged in. A channel shows here once the bot is an admin of it."
    else:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                joined = await desk.account_feed.list_channels()
        except (FeedError, TimeoutError) as error:
            remark = f"⚠️ The account's channels could not be listed. {str(error) or 'Telegram is slow.'}"
    channels = {channel.id: channel for channel in (*desk.workspace.posts.channels.known(), *joined)}
    return sorted(channels.values(), key=lambda channel: channel.title.casefold()), remark


def _reference(desk: Desk, channel: Channel) -> str:
    """Its name, unless that name is pinned to a channel that had it earlier."""
    pinned = desk.workspace.posts.channels.find(channel.label.lower())
    return channel.label.lower() if pinned is None or pinned.id == channel.id else str(channel.id)


def _asked_for(desk: Desk, name: str) -> Sequence[str]:
    """With those that still wait for Confirm, which the next edit must not drop."""
    waiting = desk.roster.unconfirmed.get(name)
    return (waiting.definition if waiting else desk.agent(name).definition).channels


def _follow(turn: ChatTurn, name: str, references: Sequence[str]) -> str:
    def change(text: str) -> str:
        text = with_setting(text, "channels", ", ".join(references) or "none")
        # Left with no channel, a follower would trade on its own judgement.
        return text if references else with_setting(text, "require_source", "true")

    return save(turn, name, change)


@feature.agent_tap("channels")
async def list_channels(turn: ChatTurn, name: str, tap: AgentTap) -> Screen:
    await turn.toast()
    return await channel_picker(turn, name, tap.page)


@feature.offer("follow")
async def toggle(turn: ChatTurn, offer: Offer) -> Screen:
    reference = offer.args["reference"]
    others = [one for one in _asked_for(turn.desk, offer.agent) if one != reference]
    outcome = _follow(turn, offer.agent, [*others, reference] if offer.args["wanted"] else others)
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
    outcome = _follow(turn, name, [*_asked_for(turn.desk, name), *typed_channels(text)])
    return (await channel_picker(turn, name)).under(f"{outcome} /health shows whether it can be read.")
