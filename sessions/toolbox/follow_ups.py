"""Ties an exit, a cancel or an update to the one call that it belongs to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from engine.errors import Refusal
from engine.symbols import normalise, same_coin
from engine.trading.executors import Executor, Side
from feeds.posts import Post
from feeds.reader import Action, Reading, calls_in, names_a_coin, read
from sessions.toolbox.other_channels import check_own_channel_asks
from sessions.toolbox.sources import Sources, is_post, read_directive, source_key
from sessions.toolbox.specs import CloseArguments, UpdateArguments

UNTRADED_CALL = "This follows a call that is not being traded, so the position stays"
_UNCLEAR = "It is unclear which position is meant, so the owner is asked"


class Unclear(Refusal):
    """It may be meant for a trade that is held, so the owner is asked."""

    trades: Sequence[Executor] = ()


def read_follow_up(thread: Sequence[Post], aliases: Mapping[str, str], held: Collection[str] = ()) -> Reading:
    """Reads the first post of a thread as an answer to the call above it, at any depth of replies."""
    post, *above = thread
    call = next((one for one in above if calls_in(one.text, aliases)), None)
    # A call may have been edited into a report since.
    call = call or next((one for one in reversed(above) if names_a_coin(one.text, aliases)), None)
    # A reply to a post that was never seen is still about that post alone.
    replied_to = call.text if call else above[0].text if above else "" if post.reply_to else None
    return read(post.text, replied_to, aliases, held=held)


def question(post: Post, trades: Sequence[Executor], *, exits: bool = True) -> str:
    held = ", ".join(f"{trade.symbol} {trade.label}" for trade in trades)
    what, advice = ("an exit", "If so, close it from") if exits else ("a follow-up", "Your trades are in")
    return (
        f"Post {post.number} of {post.channel.label} may be {what}, but it is unclear which trade it means, "
        f"so nothing was done. Does it mean {held}? {advice} /positions. {post.link}"
    )


@dataclass(frozen=True, slots=True)
class Exit:
    """A `close_position` or an `update_position`, and the post that it answers, if any."""

    only_unfilled: bool
    follow_up: "_FollowUp | None"
    is_cited: bool
    sources: Sources

    @classmethod
    def of(cls, sources: Sources, arguments: CloseArguments | UpdateArguments) -> "Exit":
        """A post that only cancels sells nothing, whatever the decider made of it."""
        symbol = normalise(arguments.symbol)
        if isinstance(arguments, UpdateArguments):
            update = _FollowUp.of(sources, _post_named(sources, arguments.post_id), symbol, "A follow-up")
            return cls(update.cancels and not update.trims, update, True, sources)
        follow_up = _FollowUp.find(sources, symbol, arguments.post_id)
        cancels = bool(arguments.only_unfilled or (follow_up and follow_up.cancels))
        return cls(cancels, follow_up, arguments.post_id is not None, sources)

    @property
    def post(self) -> Post | None:
        return self.follow_up.post if self.follow_up else None

    def pick(self, trades: Sequence[Executor]) -> list[Executor]:
        """Of the trades in a symbol, those that it is for. A post is for one, unless it says "all"."""
        meant, doubtful, refusals = [], [], []
        for trade in reversed(self._directed(trades) or trades):
            try:
                self._check(trade)
                meant.append(trade)
            except Refusal as refusal:
                refusals.append(refusal)
                doubtful += [trade] if isinstance(refusal, Unclear) else []
        own = [one for one in meant if self.post and one.source and one.source.key == source_key(self.post)]
        meant = own or meant
        if len(meant) == 1 or (meant and (self.follow_up is None or self.follow_up.sweeps)):
            return meant[::-1]
        refusals += [Unclear(_UNCLEAR)] if meant else []
        if unclear := next((one for one in refusals if isinstance(one, Unclear)), None):
            unclear.trades = meant or doubtful
        raise unclear or refusals[0]

    def _directed(self, trades: Sequence[Executor]) -> list[Executor]:
        """The trades that the owner says to close. A directive can name one side of a hedge."""
        orders = [
            _order(read_directive(directive, self.sources.aliases, trades), trades[0].symbol, self.sources)
            for directive in self.sources.directives
            if self.follow_up is None
        ]
        return [one for one in trades if any(order and order.side in (None, one.side) for order in orders)]

    def _check(self, trade: Executor) -> None:
        """A trade that follows no post is the decider's own to close, unless it cites one."""
        if self.follow_up and (self.is_cited or trade.source):
            self.follow_up.check(trade)
        check_own_channel_asks(self.sources, trade, self.post)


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
    actions: Sequence[Action] = ()
    noun: str = "An exit"

    @classmethod
    def find(cls, sources: Sources, symbol: str, post_id: int | str | None) -> "_FollowUp | None":
        """The post behind a close. A decider that names the call, or nothing, still answers the new exit."""
        if post_id is None and (sources.owners_order or sources.directives):
            return None
        named = None if post_id is None else cls.of(sources, _post_named(sources, post_id), symbol)
        if named and named.order:
            return named
        news = (cls.of(sources, post, symbol) for post in reversed(sources.batch.new_posts))
        exits = [one for one in news if one.order and (named is None or one._answers(named.post))]
        return min(exits, key=lambda one: one.cancels, default=named)

    @classmethod
    def of(cls, sources: Sources, post: Post, symbol: str, noun: str = "An exit") -> "_FollowUp":
        thread = sources.thread(post)
        reading = read_follow_up(thread, sources.aliases, [symbol])
        order = None if post.change == "deleted" else _order(reading, symbol, sources)
        actions = [one for one in reading.actions if one.symbol is None or same_coin(one.symbol, symbol)]
        return cls(sources, thread, symbol, order, actions, noun)

    @property
    def post(self) -> Post:
        return self.thread[0]

    @property
    def cancels(self) -> bool:
        return self.order is not None and self.order.cancels

    @property
    def trims(self) -> bool:
        return any(one.action == "close_part" for one in self.actions)

    @property
    def sweeps(self) -> bool:
        return self.order is not None and self.order.sweeps

    def check(self, trade: Executor) -> None:
        """Raises a Refusal unless the post is about this trade."""
        post, order, source = self.post, self.order, trade.source
        sides = [order.side] if order else [one.side for one in self.actions]
        if sides and not {None, trade.side} & set(sides):
            raise Refusal(f"{self.noun} from a {sides[0]}, but the position is {trade.side}")
        if source is None or source.post_id is None:
            raise Unclear(f"{self.noun}, but the position follows no call of this channel")
        if source.channel_id != post.channel.id:
            raise Refusal(f"{self.noun}, but the position follows another channel")
        if source.key == source_key(post):
            if order and self._calls(post):
                raise Refusal("An exit from before the call that the position follows")
            return
        if post.number < source.post_id:
            raise Refusal(f"{self.noun} from before the call that the position follows")
        if not self.sweeps:
            self._check_thread(trade, source.key, source.post_id)

    def _check_thread(self, trade: Executor, key: str, number: int) -> None:
        post, *above = self.thread
        is_named = self.sources.names(post.text, self.symbol)
        sides = self._calls(post)
        if self.order is None and not self.actions and trade.side in sides:
            raise Refusal(UNTRADED_CALL)  # an opposite call may be a reversal, and this cannot
        for earlier in above:
            if source_key(earlier) == key:
                return
            tried = self.sources.tried(earlier, trade)
            if self._calls(earlier) or any(same_coin(symbol, self.symbol) for symbol in tried):
                raise Refusal(UNTRADED_CALL)
            if not is_named and (tried or calls_in(earlier.text, self.sources.aliases)):
                raise Refusal("This follows a call on another coin, so the position stays")
        unseen = self.thread[-1].reply_to
        is_about_it = is_named or any(self.sources.names(earlier.text, self.symbol) for earlier in above)
        if not is_about_it or (unseen is not None and (unseen < number or not is_named)):
            raise Unclear(_UNCLEAR)

    def _calls(self, post: Post) -> list[Side | None]:
        """The sides on which a post calls this coin."""
        calls = calls_in(post.text, self.sources.aliases)
        return [call.side for call in calls if same_coin(call.symbol, self.symbol)]

    def _answers(self, post: Post) -> bool:
        """Whether this is about that post: by reply, or as a bare post of its channel."""
        keys = [source_key(one) for one in self.thread]
        is_bare = self.post.reply_to is None and self.post.channel.id == post.channel.id
        return source_key(post) in keys or (is_bare and self.post.number > post.number)


def _order(reading: Reading, symbol: str, sources: Sources) -> _Order | None:
    held = [one.side for one in sources.active() if same_coin(one.symbol, symbol) and not one.closing]
    if swept := set(held) & set(reading.closes_all):
        return _Order(swept.pop() if len(swept) == 1 else None, cancels=False, sweeps=True)
    named = [call for call in reading.exits if same_coin(call.symbol, symbol)]
    if call := min(named, key=lambda call: call.side not in held, default=None):
        return _Order(call.side, call.symbol in reading.cancels)
    if swept := set(held) & set(reading.cancels_all):
        return _Order(swept.pop() if len(swept) == 1 else None, cancels=True, sweeps=True)
    return None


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
