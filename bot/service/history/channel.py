"""A channel's past posts: from an export, through the desk's account or our own, or off the web preview."""

import asyncio
import base64
import os
import re
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from bot.bridge.client import DeskDown, call
from bot.service.history import Progress
from bot.settings import Settings, revealed
from engine.clock import SystemClock, start_of_day
from engine.errors import UserError
from engine.storage import Database
from feeds.errors import LOGGED_OUT, FeedError
from feeds.exports import read_export
from feeds.posts import Channel, Message
from feeds.references import channel_reference, topic_in
from feeds.store import PostStore
from feeds.voices import ADMINS
from sessions.replays.replay import History

if TYPE_CHECKING:
    from feeds.account import AccountFeed

MOST_POSTS = 20_000
_BRIDGE_SECONDS = 3600
_STAGE = "Reading the channel"
_PREVIEW_STAGE = "Reading the web preview"


async def load_history(
    settings: Settings,
    source: str,
    progress: Progress,
    *,
    days: int,
    photos: bool,
    chat: str | None = None,
    timezone: str | None = None,
    authors: tuple[str, ...] = (ADMINS,),
) -> History:
    """`source` is an export if such a file or folder exists, and otherwise a channel."""
    if os.path.exists(source):
        export = read_export(Path(source), timezone=timezone, chat=chat)
        return History(export.channel, export.messages, export.photo)
    reference, topic, refusal = _reference(source), topic_in(source), None
    try:
        with suppress(DeskDown):
            return await _through_desk(settings, reference, days, photos, progress, authors, topic)
    except UserError as error:
        refusal = error  # a desk that started before the login was made leaves it free for us
    if settings.cc_telegram_api_id is None or not settings.home.telegram_session.exists():
        if has_preview(settings, source):
            return await read_preview(settings, reference, SystemClock().now(), days, photos, progress)
        raise refusal or UserError(
            f"There is no export at {source[:200]}, and reading {reference} needs your Telegram login. "
            "Check the path, or run `signaldesk login`."
        )
    from feeds.account import AccountFeed, close_client, make_client
    from feeds.account.link import LoggedOut

    api_hash = revealed(settings.cc_telegram_api_hash) or ""
    try:
        client = make_client(settings.home.telegram_session, settings.cc_telegram_api_id, api_hash)
    except FeedError as error:  # the running desk holds the login
        if has_preview(settings, source) and await _desk_is_logged_out(settings):
            return await read_preview(settings, reference, SystemClock().now(), days, photos, progress)
        raise refusal or error from None
    try:
        with closing(Database(None, SystemClock())) as db:
            async with AccountFeed(client, PostStore(db), db).connected() as feed:
                return await read_channel(
                    feed, reference, db.clock.now(), days, photos, progress, authors, topic
                )
    except LoggedOut:
        if not has_preview(settings, source):
            raise
    finally:
        await close_client(client)
    return await read_preview(settings, reference, SystemClock().now(), days, photos, progress)


def has_preview(settings: Settings, source: str) -> bool:
    """A bare word may be a mistyped path, so it is not taken for some stranger's channel."""
    is_marked = source.strip().startswith("@") or "/" in source
    return bool(settings.telegram_web_url) and is_marked and channel_reference(source).startswith("@")


async def read_preview(
    settings: Settings, reference: str, now: datetime, days: int, photos: bool, progress: Progress
) -> History:
    from feeds.preview import Site, read_history

    progress(_PREVIEW_STAGE, 0)
    async with Site(settings.telegram_web_url or "") as site:
        found = await read_history(
            *(site, reference.removeprefix("@"), settings.home.cache / "preview"),
            since=_since(now, days),
            now=now,
            limit=MOST_POSTS,
            photos=photos,
            progress=partial(progress, _PREVIEW_STAGE),
        )
    progress(_PREVIEW_STAGE, 1)
    return _history(*found, days)


async def _desk_is_logged_out(settings: Settings) -> bool:
    with suppress(DeskDown):
        health = await asyncio.to_thread(call, settings.home, "health")
        return (health.get("account") or {}).get("problem") == LOGGED_OUT
    return False


async def read_channel(
    feed: "AccountFeed",
    reference: str,
    now: datetime,
    days: int,
    photos: bool,
    progress: Progress,
    authors: tuple[str, ...] = (ADMINS,),
    topic: int | None = None,
) -> History:
    progress(_STAGE, 0)
    found = await feed.history(
        reference,
        since=_since(now, days),
        limit=MOST_POSTS,
        photos=photos,
        progress=lambda posts: progress(_STAGE, posts / (posts + 500)),  # how many there are is not known
        authors=authors,
        topic=topic,
    )
    progress(_STAGE, 1)
    return _history(*found, days)


async def _through_desk(
    settings: Settings,
    reference: str,
    days: int,
    photos: bool,
    progress: Progress,
    authors: tuple[str, ...],
    topic: int | None,
) -> History:
    since = _since(SystemClock().now(), days).isoformat()
    params = {
        "reference": reference,
        "since": since,
        "limit": MOST_POSTS,
        "photos": photos,
        "authors": authors,
        "topic": topic,
    }
    answer = await asyncio.to_thread(call, settings.home, "history", wait_seconds=_BRIDGE_SECONDS, **params)
    pictures = {int(number): base64.b64decode(content) for number, content in answer["photos"].items()}
    messages = [
        replace(message, photo=pictures.get(message.number))
        for message in TypeAdapter(list[Message]).validate_python(answer["messages"])
    ]
    progress(_STAGE, 1)
    return _history(Channel(**answer["channel"]), messages, days)


def _reference(source: str) -> str:
    missing = UserError(
        f"There is no export at {source[:200]}. Give an export's file or folder, or a channel's @name."
    )
    # `exports/june` would otherwise be read as a post of the channel @exports.
    if "/" in source and not re.search(r"(?i)\b(t|telegram)\.me/", source):
        raise missing
    try:
        return channel_reference(source)
    except FeedError:
        raise missing from None


def _since(now: datetime, days: int) -> datetime:
    """A whole day, so that runs on one day see the same posts and share the model's cached replies."""
    return start_of_day(now - timedelta(days=days))


def _history(channel: Channel, messages: list[Message], days: int) -> History:
    """The account has left out the messages of a group that do not count, so the rest reads as a channel."""
    if not messages:
        whose = " by its admins, or by the `authors` of --agent," if channel.group else ""
        raise UserError(
            f"{channel.label} has no posts{whose} in the last {days} days. "
            "In a terminal, --days looks further back."
        )
    channel = replace(channel, group=False, forum=False)
    return History(channel, sorted(messages, key=lambda message: (message.posted_at, message.number)))
