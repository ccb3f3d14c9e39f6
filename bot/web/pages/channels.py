"""The channels, all the posts of each, and what became of one."""

from bot.service.record.moment import Record
from bot.service.record.posts import (
    POST_KINDS,
    PostFilter,
    channel_summaries,
    channel_summary,
    find_posts,
    known_channels,
    neighbours,
    one_post,
)
from bot.web.replies import Ask, Reply, render


def channels(record: Record, ask: Ask) -> Reply:
    if ask.searched:
        return _posts(record, ask, None)
    return render("channels.html", summaries=channel_summaries(record))


def channel(record: Record, ask: Ask) -> Reply:
    return _posts(record, ask, int(ask.path["id"]))


def post(record: Record, ask: Ask) -> Reply:
    told = one_post(record, int(ask.path["id"]), int(ask.path["number"]))
    earlier, later = neighbours(record, told.post)
    return render(
        "post.html", told=told, earlier=earlier, later=later, channels=known_channels(record), q=ask.searched
    )


def _posts(record: Record, ask: Ask, channel_id: int | None) -> Reply:
    summary = None if channel_id is None else channel_summary(record, channel_id)
    wanted = PostFilter(channel_id, ask.searched, ask.text("show"), ask.day("until"))
    found, before = find_posts(record, wanted, ask.number("before"))
    return render(
        "channel.html",
        summary=summary,
        found=found,
        before=before,
        kinds=POST_KINDS,
        channels=known_channels(record),
        ask=ask,
        q=wanted.text,
    )
