"""Reads a channel backwards from its newest post."""

import logging
from collections.abc import Callable, Collection
from datetime import datetime

from feeds.account.budget import Share
from feeds.account.link import FloodWait, LoggedOut, Unreachable
from feeds.account.messages import Raw, as_posts, picture_of
from feeds.account.remote import RemoteChannel
from feeds.errors import FeedError
from feeds.pacing import Pacer
from feeds.posts import Message
from feeds.voices import ADMINS

log = logging.getLogger(__name__)
Progress = Callable[[int], None]
# Long reads meet flood waits as a matter of course.
_PATIENCE_SECONDS = 600


async def read_back(
    remote: RemoteChannel,
    limit: int,
    pacer: Pacer | Share,
    *,
    since: datetime | None = None,
    patience: float = 0,
    progress: Progress | None = None,
    counts: Callable[[Raw], bool] = lambda raw: True,
    topic: int | None = None,
) -> tuple[list[list[Raw]], int]:
    """The newest whole posts, oldest first, and the number of the newest message of any kind.

    The caller has taken the first page's turn.
    """
    raws: list[Raw] = []
    posts: list[list[Raw]] = []
    oldest, newest = None, 0
    # Only the start of one more post shows that the last album is whole.
    while len(posts) <= limit:
        if oldest:
            await pacer.turn()
        page = await remote.before(oldest, patience=patience, topic=topic)
        if page:
            oldest, newest = page[0].id, newest or page[-1].id
        raws = [*filter(counts, page), *raws]
        posts = as_posts(raw for raw in raws if since is None or raw.date >= since)
        if progress:
            progress(min(len(posts), limit))
        if not page or page[0].id == 1 or (since and page[0].date < since):
            break
    return posts[max(0, len(posts) - limit) :], newest


async def read_history(
    remote: RemoteChannel,
    limit: int,
    pacer: Pacer | Share,
    since: datetime | None,
    photos: bool,
    progress: Progress | None,
    authors: Collection[str] = (ADMINS,),
    topic: int | None = None,
) -> list[Message]:
    if remote.channel.group:
        await remote.speakers.refresh(0)
    await pacer.turn()
    posts, _ = await read_back(
        remote,
        limit,
        pacer,
        since=since,
        patience=_PATIENCE_SECONDS,
        progress=None if photos else progress,
        counts=lambda raw: remote.counts(raw, authors, topic),
        topic=topic,
    )
    messages = []
    for done, post in enumerate(posts, 1):
        for raw in post:
            messages.append(remote.message(raw, await _photo(remote, raw) if photos else None))
        if photos and progress:
            progress(done)
    return messages


async def _photo(remote: RemoteChannel, raw: Raw) -> bytes | None:
    picture = picture_of(raw)
    for retry in (False, True):
        try:
            if retry:
                picture = await remote.fresh_picture(raw.id, patience=_PATIENCE_SECONDS)
            return await remote.download(picture, patience=_PATIENCE_SECONDS) if picture else None
        except FeedError as error:
            # These would take every later picture too, and leave a history that only looks whole.
            if retry and isinstance(error, Unreachable | LoggedOut | FloodWait):
                raise
            log.warning("No picture for %s: %s", remote.channel.link(raw.id), error)
    return None
