"""Turns an `update_position` into the revision that its post asks of one trade."""

from dataclasses import replace
from decimal import Decimal

from engine.errors import Refusal
from engine.risk.revisions import asks_anything
from engine.secrets import scrub
from engine.trading.executors import Executor, Revision
from feeds.posts import Post
from feeds.reader import prices_for
from feeds.store import PostStore
from sessions.agents.config import Definition
from sessions.toolbox.follow_ups import Exit
from sessions.toolbox.numbers import vouched
from sessions.toolbox.sources import Sources, source_key, source_of
from sessions.toolbox.specs import UpdateArguments


def revision_asked(sources: Sources, exit: Exit, arguments: UpdateArguments, trade: Executor) -> Revision:
    post = exit.post
    assert post is not None
    if post.change == "deleted":
        raise Refusal("The channel deleted this post")
    stop, targets = arguments.stop, tuple(arguments.targets or ())
    numbers = [*targets, *([stop] if isinstance(stop, Decimal) else [])]
    # "Stop to TP1" points at a number of the call.
    pointed_at = {action.stop for action in exit.follow_up.actions} if exit.follow_up else set()
    numbers = [one for one in numbers if one not in pointed_at]
    source = vouched(sources, source_of(post), post, trade.symbol, numbers)
    # A post that only cancels sells nothing, whatever the decider made of it.
    percent = None if exit.only_unfilled else arguments.close_percent
    cancels = bool(arguments.cancel_entries or (exit.only_unfilled and arguments.close_percent))
    asked = Revision(stop, targets, (), percent, cancels, scrub(arguments.note), source)
    if trade.source and trade.source.key == source_key(post):
        if trade.source.version_id == post.version_id:
            raise Refusal("This post is the call itself. Cite the post that changes it")
        edit = edited_levels(sources.definition, sources.workspace.posts, post, trade)
        asked = replace(asked, stop=stop or edit.stop, targets=targets or edit.targets, entries=edit.entries)
    if not asks_anything(asked):
        raise Refusal("Nothing to update: give stop, targets, close_percent or cancel_entries", "unchanged")
    return asked


def edited_levels(definition: Definition, posts: PostStore, post: Post, trade: Executor) -> Revision:
    """What edits have changed of a call's levels since the trade last followed it. One taken away stays."""
    config = definition.config
    now = prices_for(post.text, trade.symbol, config.aliases)
    followed = (trade.source, *(one.source for one in trade.revisions))
    earlier = [one.version_id for one in followed if one and one.version_id and one.key == source_key(post)]
    texts = (posts.version(one).text for one in sorted(earlier, reverse=True) if one < post.version_id)
    calls = (prices_for(text, trade.symbol, config.aliases) for text in texts)
    was = next(filter(None, calls), None)
    if now is None or now.side not in (None, trade.side):
        return Revision()
    entries = (config.entries == "ladder" and now.entries) or now.entry
    is_moved = (
        config.levels == "posted" and was and (was.entry, set(was.entries)) != (now.entry, set(now.entries))
    )
    # Targets that were reached are often struck out, which sets no new ones.
    is_new = not was or not set(now.targets) <= set(was.targets)
    return Revision(
        stop=None if was and was.stop == now.stop else now.stop,
        targets=now.targets if is_new else (),
        entries=entries if is_moved and trade.waiting_for else (),
    )
