"""Reads a channel backwards from its newest page."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from feeds.errors import FeedError
from feeds.posts import Channel, Message
from feeds.preview.cache import PageCache
from feeds.preview.page import Block, joined
from feeds.preview.site import Site

log = logging.getLogger(__name__)
# A name that cannot be reached is said soon. A reading that is under way is worth waiting for.
_FIRST_PATIENCE_SECONDS = 10
_PATIENCE_SECONDS = 120


async def read_history(
    site: Site,
    name: str,
    cache_folder: Path,
    *,
    since: datetime,
    now: datetime,
    limit: int,
    photos: bool,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Channel, list[Message]]:
    """The messages of the newest `limit` posts, oldest first."""
    channel, page = await site.newest(name, patience=_FIRST_PATIENCE_SECONDS)
    cache = PageCache(cache_folder / str(-channel.id), now)
    pictures: dict[int, bytes | None] = {}

    async def gather(blocks: Sequence[Block], *, fresh: bool) -> bool:
        """False when a cached page lacks a picture, whose address will have expired."""
        wanted = (part for block in blocks if photos and block.posted_at >= since for part in block.parts)
        for part in wanted:
            if not part.picture_url or pictures.setdefault(part.number, cache.picture(part)):
                continue
            if not fresh:
                return False
            try:
                if content := await site.picture(part.picture_url):
                    cache.keep_picture(part, content)
                pictures[part.number] = content
            except FeedError as error:
                log.warning("No picture for %s: %s", channel.link(part.number), error)
        return True

    await gather(page.blocks, fresh=True)
    blocks, newest = list(page.blocks), page.blocks[-1]
    # The link to older posts can vanish before they end, so only an empty page is the end.
    while (oldest := blocks[0]).number > 1 and oldest.posted_at >= since and len(blocks) <= limit:
        by_time = (newest.posted_at - oldest.posted_at) / (
            newest.posted_at - since or newest.posted_at.resolution
        )
        progress(max(by_time, 1 - oldest.number / newest.number, (len(blocks) - 1) / limit))
        older = cache.before(oldest.number)
        if older is None or not await gather(older.blocks, fresh=False):
            try:
                older = await site.before(channel, name, oldest.number, patience=_PATIENCE_SECONDS)
            except FeedError as error:
                raise FeedError(f"{error} What was read is kept, so a new try goes on from there.") from error
            cache.keep(older, oldest.number)
            await gather(older.blocks, fresh=True)
        if not older.blocks:
            if page.has_older:
                log.warning("The web preview of @%s ends at %s.", name, f"{oldest.posted_at:%Y-%m-%d}")
            break
        page, blocks = older, joined(older.blocks, blocks)
    posts = [block for block in blocks if block.readable and block.posted_at >= since][-limit:]
    return channel, [message for block in posts for message in block.messages(pictures)]
