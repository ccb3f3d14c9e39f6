"""A model may have been talked round by any post that it read. One channel must not end another's trade."""

from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.symbols import same_coin
from engine.trading.executors import Executor, Side
from feeds.posts import Post
from sessions.toolbox.sources import Sources, read_directive


def check_own_channel_asks(sources: Sources, trade: Executor, post: Post | None) -> None:
    """Where other channels were heard, only the owner or a new post of its own channel changes a trade.

    An agent with no `follow_updates` may still close on its own judgement when they have said nothing new.
    """
    config, batch = sources.definition.config, sources.batch
    channel = trade.source and trade.source.channel_id
    if (
        trade.source
        and trade.source.by_owner
        and not channel
        and config.uses_model
        and not _is_directed(sources, trade)
    ):
        raise Refusal("The owner opened this position by hand, and only the owner ends it", "owners_trade")
    if not (channel and config.uses_model):
        return
    speaking = {one.channel.id for one in batch.new_posts}
    shown = {one.channel.id for view in batch.views for one in view.shown if config.follow_updates}
    if not (speaking | shown) - {channel} or (
        post in batch.new_posts and post and post.channel.id == channel
    ):
        return
    if sources.directives and (speaking <= {channel} or _is_directed(sources, trade)):
        return
    if channel in speaking:
        reason = "The position follows one of several channels: cite its own new post that asks for this"
        raise Refusal(reason, "other_channel")
    raise Refusal("The position follows another channel, which has posted nothing new", "other_channel")


def check_opposite_call(sources: Sources, backing: Backing, symbol: str, side: Side) -> None:
    """An entry can end a trade too. The gate refuses one that cites another channel."""
    source = backing.source
    if source is None or sources.definition.config.opposite_call not in ("close", "reverse"):
        return
    cited = (post for post in sources.batch.new_posts if post.version_id == source.version_id)
    call = next((post for post in cited if post.images or sources.names(post.text, symbol)), None)
    for trade in sources.active():
        is_opposite = same_coin(trade.symbol, symbol) and trade.side != side and not trade.closing
        if is_opposite and trade.source and trade.source.channel_id == source.channel_id:
            check_own_channel_asks(sources, trade, call)


def _is_directed(sources: Sources, trade: Executor) -> bool:
    for directive in sources.directives:
        reading = read_directive(directive, sources.aliases, [trade])
        if reading.closes_all or reading.cancels_all or sources.names(directive.text, trade.symbol):
            return True
    return False
