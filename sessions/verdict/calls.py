"""A channel's calls, as the rules reader first saw them, and what the channel did about each later."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice, pairwise, takewhile

from engine.clock import SimulatedClock, from_millis
from engine.storage import Database
from engine.symbols import plain_symbol, same_coin
from engine.trading.executors import Revision, Side
from feeds.posts import Post, PostKey, thread_of
from feeds.reader import Call, Reading
from feeds.reader.label import label, numbers_in
from feeds.reader.tokens import Token
from feeds.reader.vocabulary import ANY_SIDES, Role
from feeds.store import PostStore
from sessions.replays.replay import History
from sessions.toolbox.follow_ups import read_follow_up
from sessions.toolbox.sources import quoted_in
from sessions.verdict.lone_trades import Ticket

_CLAIMS_REACH_BACK = timedelta(days=30)
_Kind = tuple[str, Side | None]
_SHORT_CLAIM = 60  # characters
_SET_OF_LEVELS = 3  # numbers
_TOOK_PROFIT = re.compile("止 ?[盈赢贏]")


@dataclass(slots=True)
class Signal:
    call: Call
    post: Post
    exit_at: datetime | None = None
    claimed_win: bool = False
    edited: bool = False
    deleted: bool = False  # and not posted again
    cancel_at: datetime | None = None
    follow_ups: tuple[Revision, ...] = ()
    claimed_at: datetime | None = None
    reposts: tuple[Post, ...] = ()

    def ticket(self, delay: timedelta, *, posted: bool = False, opposite: bool = False) -> Ticket:
        call = self.call
        side: Side = "long" if (call.side == "long") != opposite else "short"
        levels = (call.entry, call.stop, call.targets) if posted else ((), None, ())
        return Ticket(
            call.symbol,
            side,
            self.post.seen_at + delay,
            self.exit_at and self.exit_at + delay,
            *levels,
            cancel_at=self.cancel_at and self.cancel_at + delay,
            quoted=quoted_in(self.post.text, call),
            entries=call.entries if posted else (),
            breakout=posted and call.breakout,
            at_market=posted and call.at_market,
            follow_ups=tuple(
                replace(_without_prices(one) if opposite else one, at=one.at and one.at + delay)
                for one in self.follow_ups
            ),
        )


class _Earlier:
    """A channel's calls so far, by coin and side, so that a post costs no more as they add up."""

    def __init__(self) -> None:
        self._latest: dict[_Kind, Signal] = {}
        self._unended: dict[bool, dict[_Kind, list[Signal]]] = {
            True: {},
            False: {},
        }  # by a cancel, by an exit

    def add(self, signals: Sequence[Signal]) -> None:
        for signal in signals:
            kind = plain_symbol(signal.call.symbol), signal.call.side
            self._latest.pop(kind, None)
            self._latest[kind] = signal
            for unended in self._unended.values():
                unended.setdefault(kind, []).append(signal)

    def latest(self) -> list[Signal]:
        """The last call of each coin and side, oldest first."""
        return list(self._latest.values())

    def end(
        self, sides: Collection[Side | None], symbol: str | None = None, *, cancels: bool
    ) -> list[Signal]:
        """Those that no such post has ended before."""
        unended, coin = self._unended[cancels], symbol and plain_symbol(symbol)
        kinds = [kind for kind in unended if kind[1] in sides and coin in (None, kind[0])] if sides else []
        return [signal for kind in kinds for signal in unended.pop(kind)]


def _without_prices(asked: Revision) -> Revision:
    return replace(asked, stop="entry" if asked.stop == "entry" else None, targets=())


def posts_of(history: History) -> list[Post]:
    """As a desk would have stored them, albums joined and reposts marked. An edit is one more version."""
    clock = SimulatedClock(from_millis(0))
    with closing(Database(None, clock, durable=False)) as db:
        store, posts = PostStore(db), {}
        store.channels.save(history.channel)
        for message in history.messages:
            clock.move_to(message.posted_at)
            if post := store.add(history.channel.id, message):
                posts[post.number, post.version if post.edited else 0] = post
        return list(posts.values())


def find_signals(
    versions: Sequence[Post],
    aliases: Mapping[str, str],
    progress: Callable[[float], None] = lambda share: None,
) -> list[Signal]:
    """`versions` are in order of arrival. A post counts from its first version that reads as a call."""
    latest: dict[PostKey, Post] = {}
    by_original: dict[PostKey, list[Signal]] = defaultdict(list)
    by_channel: dict[int, _Earlier] = defaultdict(_Earlier)
    signals: list[Signal] = []
    for done, post in enumerate(versions, 1):
        progress(done / len(versions))
        previous, latest[post.key] = latest.get(post.key), post
        if post.context or post.change == "deleted":
            continue
        own = by_original[_original(post)]
        if own:
            for signal in own:
                signal.edited |= previous is not None and previous.text != post.text
                signal.reposts += () if previous else (post,)
            continue
        thread = thread_of(post, lambda one: latest.get((one.channel.id, one.reply_to or 0)))
        reading = read_follow_up(thread, aliases)
        if reading.kind == "noise" and (len(post.text) > _SHORT_CLAIM or len(thread) == 1):
            continue
        answered = next(filter(None, (by_original[_original(above)] for above in thread[1:])), [])
        earlier = by_channel[post.channel.id]
        _note_exits(post, reading, answered, earlier)
        _note_follow_ups(post, reading, answered, earlier)
        if reading.kind == "entry":
            own += [Signal(call, post) for call in reading.calls]
            earlier.add(own)
            signals += own
        elif not (
            any(action.targets for action in reading.actions) or _answers_other_levels(thread, answered)
        ):
            _note_claims(post, answered, answered or earlier.latest(), aliases)
    standing = {_original(post) for post in latest.values() if post.change != "deleted"}
    for signal in signals:
        signal.deleted = _original(signal.post) not in standing
    return signals


def _note_exits(post: Post, reading: Reading, answered: list[Signal], earlier: _Earlier) -> None:
    """A reply closes only the call that it answers. Any other exit closes each call on its coin."""
    ended = earlier.end(reading.closes_all, cancels=False)
    cancelled = earlier.end(reading.cancels_all, cancels=True)
    for order in reading.exits:
        cancels = order.symbol in reading.cancels
        sides: list[Side] = [order.side] if order.side else ["long", "short"]
        meant = _calls_meant(order, answered) or earlier.end(sides, order.symbol, cancels=cancels)
        (cancelled if cancels else ended).extend(meant)
    for signal in cancelled:
        signal.cancel_at = signal.cancel_at or post.seen_at
    for signal in ended:
        signal.exit_at = signal.exit_at or post.seen_at


def _note_follow_ups(post: Post, reading: Reading, answered: list[Signal], earlier: _Earlier) -> None:
    """Each goes to the call that it answers, or else to the latest call on its coin."""
    for action in reading.actions:
        meant = answered if len(answered) == 1 else []
        if action.symbol:
            coin = Call(action.symbol, action.side)
            meant = _calls_meant(coin, answered) or _calls_meant(coin, earlier.latest())[-1:]
        asked = Revision(
            action.stop,
            action.targets,
            close_percent=(action.percent or Decimal(50)) if action.action == "close_part" else None,
            cancel_entries=action.action == "cancel_entries",
            at=post.seen_at,
        )
        for signal in meant:
            signal.follow_ups += (asked,)


def _calls_meant(order: Call, signals: list[Signal]) -> list[Signal]:
    on_coin = (signal for signal in signals if same_coin(order.symbol, signal.call.symbol))
    return [signal for signal in on_coin if order.side in (None, signal.call.side)]


def _answers_other_levels(thread: Sequence[Post], answered: Sequence[Signal]) -> bool:
    """A post with prices of its own, between a claim and a call, may be what the claim is about."""
    between = (
        takewhile(lambda one: _original(one) != _original(answered[0].post), thread[1:]) if answered else ()
    )
    return any(len(numbers_in(one.text)) >= _SET_OF_LEVELS for one in between)


def _note_claims(
    post: Post, answered: list[Signal], candidates: list[Signal], aliases: Mapping[str, str]
) -> None:
    tokens = label(post.text, aliases)
    if not _is_claim(tokens):
        return
    coins = {token.symbol for token in tokens if token.role is Role.COIN}
    sides = {ANY_SIDES[token.role] for token in tokens if token.role in ANY_SIDES} or {"long", "short"}
    claimed = list(answered) if len(answered) == 1 else []
    for coin in () if claimed else coins:
        recent = takewhile(
            lambda one: post.seen_at - one.post.seen_at <= _CLAIMS_REACH_BACK, reversed(candidates)
        )
        claimed += islice(
            (one for one in recent if same_coin(coin, one.call.symbol) and one.call.side in sides), 1
        )
    for signal in claimed:
        signal.claimed_win, signal.claimed_at = True, signal.claimed_at or post.seen_at


def _is_claim(tokens: Sequence[Token]) -> bool:
    """Whether it tells of a target that was hit, or of a gain."""
    sure = [token for token in tokens if not token.clause.doubted and not token.clause.conditional]
    roles = {token.role for token in sure}
    signs = {sign.text for sign, token in pairwise(sure) if token.role is Role.PERCENT}
    target_hit = Role.TARGET in roles and not roles.isdisjoint((Role.RESULT, Role.RECAP, Role.CHECK))
    gained = "+" in signs or ({Role.GAIN, Role.PERCENT} <= roles and Role.STOP not in roles)
    sets_levels = Role.STOP in roles and sum(token.role is Role.NUMBER for token in sure) >= _SET_OF_LEVELS
    return (target_hit and not sets_levels) or _is_short_claim(sure) or (gained and "-" not in signs)


def _is_short_claim(tokens: Sequence[Token]) -> bool:
    """A target's bare name, as in "tp1", or one word for having taken it. With a price, it sets a target."""
    words = [token for token in tokens if token.role not in (Role.MARK, Role.BREAK, Role.COIN)]
    if any(token.role is Role.RECAP and _TOOK_PROFIT.search(token.text) for token in words):
        return True
    numbers = [token.text for token in words if token.role is Role.NUMBER]
    is_numbered = any(one.role is Role.TARGET and after.text in numbers for one, after in pairwise(words))
    is_bare = [token.role for token in words] == [Role.TARGET]
    is_plan = any(token.role in (Role.NEGATION, Role.STOP, Role.AMOUNT) for token in words)
    return is_bare or (is_numbered and not is_plan and all(len(number) == 1 for number in numbers))


def _original(post: Post) -> PostKey:
    return post.channel.id, post.original_number
