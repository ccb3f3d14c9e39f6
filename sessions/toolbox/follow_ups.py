"""Ties an exit or a cancel to the one call that it belongs to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from engine.errors import Refusal
from engine.symbols import normalise, same_coin
from engine.trading.executors import Executor, Side
from feeds.posts import Post
from feeds.reader import Reading, calls_in, names_a_coin, read
from sessions.toolbox.sources import Sources, is_post, source_key
from sessions.toolbox.specs import CloseArguments

UNTRADED_CALL = "This follows a call that is not being traded, so the position stays"


class Unclear(Refusal):
    """It may be meant for a trade that is held, so the owner is asked."""


def read_follow_up(thread: Sequence[Post], aliases: Mapping[str, str], held: Collection[str] = ()) -> Reading:
    """Reads the first post of a thread as an answer to the call above it, at any depth of replies."""
    post, *above = thread
    call = next((one for one in above if calls_in(one.text, aliases)), None)
    # A call may have been edited into a report since.
    call = call or next((one for one in reversed(above) if names_a_coin(one.text, aliases)), None)
    # A reply to a post that was never seen is still about that post alone.
    replied_to = call.text if call else above[0].text if above else "" if post.reply_to else None
    return read(post.text, replied_to, aliases, held=held)


def question(post: Post, trades: Sequence[Executor]) -> str:
    held = ", ".join(f"{trade.symbol} {trade.label}" for trade in trades)
    return (
        f"Post {post.number} of {post.channel.label} may be an exit, but it is unclear which trade it means, "
        f"so nothing was done. Does it mean {held}? If so, close it from /positions. {post.link}"
    )


@dataclass(frozen=True, slots=True)
class Exit:
    """A `close_position`, and the post that it answers, if any."""

    only_unfilled: bool
    follow_up: "_FollowUp | None"
    is_cited: bool

    @classmethod
    def of(cls, sources: Sources, arguments: CloseArguments) -> "Exit":
        """A post that only cancels sells nothing, whatever the decider made of it."""
        follow_up = _FollowUp.find(sources, normalise(arguments.symbol), arguments.post_id)
        cancels = bool(arguments.only_unfilled or (follow_up and follow_up.cancels))
        return cls(cancels, follow_up, arguments.post_id is not None)

    @property
    def post(self) -> Post | None:
        return self.follow_up.post if self.follow_up else None

    def check(self, trade: Executor) -> None:
        """A trade that follows no post is the decider's own to close, unless it cites one."""
        if self.follow_up and (self.is_cited or trade.source):
            self.follow_up.check(trade)


@dataclass(frozen=True, slots=True)
class _Order:
    """What the reader finds that a post says about a trade."""

    side: Side | None
    cancels: bool
    sweeps: bool = False


@dataclass(frozen=True, slots=True)
class _FollowUp:
    sources: Sources
    thread: Sequence[Post]  # the post, and then those above it
    symbol: str
    order: _Order | None

    @classmethod
    def find(cls, sources: Sources, symbol: str, post_id: int | str | None) -> "_FollowUp | None":
        """The post behind a close. A decider that names the call, or nothing, still answers the new exit."""
        if post_id is None and (sources.owners_order or sources.directives):
            return None
        named = None if post_id is None else cls._of(sources, _post_named(sources, post_id), symbol)
        if named and named.order:
            return named
        news = (cls._of(sources, post, symbol) for post in reversed(sources.batch.new_posts))
        exits = [one for one in news if one.order and (named is None or one._answers(named.post))]
        return min(exits, key=lambda one: one.cancels, default=named)

    @classmethod
    def _of(cls, sources: Sources, post: Post, symbol: str) -> "_FollowUp":
        thread = sources.thread(post)
        reading = read_follow_up(thread, sources.definition.config.aliases, [symbol])
        return cls(
            sources, thread, symbol, None if post.change == "deleted" else _order(reading, symbol, sources)
        )

    @property
    def post(self) -> Post:
        return self.thread[0]

    @property
    def cancels(self) -> bool:
        return self.order is not None and self.order.cancels

    def check(self, trade: Executor) -> None:
        """Raises a Refusal unless the post is about this trade."""
        post, order, source = self.post, self.order, trade.source
        if order and order.side not in (None, trade.side):
            raise Refusal(f"An exit from a {order.side}, but the position is {trade.side}")
        if source is None or source.post_id is None:
            raise Unclear("An exit, but the position follows no call of this channel")
        if source.channel_id != post.channel.id:
            raise Refusal("An exit, but the position follows another channel")
        if source.key == source_key(post):
            if order and self._calls(post):
                raise Refusal("An exit from before the call that the position follows")
            return
        if post.number < source.post_id:
            raise Refusal("An exit from before the call that the position follows")
        if not (order and order.sweeps):
            self._check_thread(trade, source.key, source.post_id)

    def _check_thread(self, trade: Executor, key: str, number: int) -> None:
        post, *above = self.thread
        is_named = self.sources.names(post.text, self.symbol)
        sides = self._calls(post)
        if self.order is None and trade.side in sides:
            raise Refusal(UNTRADED_CALL)  # an opposite call may be a reversal, and this cannot
        for earlier in above:
            if source_key(earlier) == key:
                return
            tried = self.sources.tried(earlier, trade)
            if self._calls(earlier) or any(same_coin(symbol, self.symbol) for symbol in tried):
                raise Refusal(UNTRADED_CALL)
            if not is_named and (tried or calls_in(earlier.text, self.sources.definition.config.aliases)):
                raise Refusal("This follows a call on another coin, so the position stays")
        unseen = self.thread[-1].reply_to
        is_about_it = is_named or any(self.sources.names(earlier.text, self.symbol) for earlier in above)
        if not is_about_it or (unseen is not None and (unseen < number or not is_named)):
            raise Unclear("It is unclear which position is meant, so the owner is asked")

    def _calls(self, post: Post) -> list[Side | None]:
        """The sides on which a post calls this coin."""
        calls = calls_in(post.text, self.sources.definition.config.aliases)
        return [call.side for call in calls if same_coin(call.symbol, self.symbol)]

    def _answers(self, post: Post) -> bool:
        """Whether this is about that post: by reply, or as a bare post of its channel."""
        keys = [source_key(one) for one in self.thread]
        is_bare = self.post.reply_to is None and self.post.channel.id == post.channel.id
        return source_key(post) in keys or (is_bare and self.post.number > post.number)


def _order(reading: Reading, symbol: str, sources: Sources) -> _Order | None:
    held = [one.side for one in sources.active() if same_coin(one.symbol, symbol)][-1:]
    if any(side in reading.closes_all for side in held):
        return _Order(None, cancels=False, sweeps=True)
    named = [call for call in reading.exits if same_coin(call.symbol, symbol)]
    if call := min(named, key=lambda call: call.side not in held, default=None):
        return _Order(call.side, call.symbol in reading.cancels)
    return _Order(None, cancels=True, sweeps=True) if set(held) & set(reading.cancels_all) else None


def _post_named(sources: Sources, post_id: int | str) -> Post:
    found = [post for post in sources.numbered(post_id) if is_post(post, post_id)]
    if len(found) > 1:
        found = [post for post in found if post in sources.batch.new_posts] or found
    if len(found) > 1:
        choices = " or ".join(f"{post.channel.label}/{post.number}" for post in found)
        raise Refusal(f"post_id is ambiguous: write {choices}")
    if not found:
        raise Refusal("No post of this agent's channels has this post_id")
    return found[0]
