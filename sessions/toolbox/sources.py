"""No order without a source: finds the post or directive that backs an entry."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from engine.errors import Refusal
from engine.risk.checks import DRIFT_APPLIES_AFTER, Backing
from engine.risk.gate import Engine
from engine.symbols import normalise, same_coin
from engine.trading.executors import Executor, Side, Source
from engine.trading.levels import Quoted
from feeds.posts import Post
from feeds.reader import Call, Reading, names_symbol, prices_for, read
from feeds.reader.label import label
from sessions.agents.config import Definition
from sessions.agents.directives import Directive
from sessions.ticks.inbox import Batch, Inbox
from sessions.ticks.log import OPPOSITE_CALL
from sessions.workspace import Workspace

NO_SOURCE = "No fresh post or directive backs this entry"
_MAY_GROUP_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?!\d)")


@dataclass(frozen=True, slots=True)
class Sources:
    workspace: Workspace
    in_force: Callable[[], Definition]  # asked each time, so that a limit tightened in mid-tick holds
    inbox: Inbox
    batch: Batch
    directives: Sequence[Directive]
    owners_order: bool = False

    @property
    def definition(self) -> Definition:
        return self.in_force()

    @property
    def aliases(self) -> dict[str, str]:
        return spellings(self.workspace.engine, self.definition)

    def backing(self, symbol: str, side: Side, post_id: int | str | None) -> Backing:
        ordered = self.ordering(symbol, side) if post_id is None else []
        post = None if ordered else self._post(symbol, side, post_id)
        if self.owners_order and post_id is None and post:
            # An older post that was not asked for must not get the owner's order refused for drift.
            post = post if self.workspace.db.clock.now() - post.posted_at <= DRIFT_APPLIES_AFTER else None
        directive = self._directive(ordered or self.directives, symbol, side)
        is_news = post is not None and (post_id is not None or post in self.batch.new_posts)
        if post and (is_news or not directive):
            return self._from_post(post, symbol, side)
        if directive:
            return Backing(Source(f"directive:{directive.id}", directive_id=directive.id))
        if self.definition.require_source and not self.owners_order:
            raise Refusal(NO_SOURCE)
        return Backing()

    def ordering(self, symbol: str, side: Side) -> list[Directive]:
        """The directives that plainly order this entry. No post is its source, unless one is named."""
        return [
            directive
            for directive in self.directives
            for call in read_directive(directive, self.aliases, self.active()).entries
            if call.side == side and same_coin(call.symbol, symbol)
        ]

    def active(self) -> list[Executor]:
        return self.workspace.engine.ledger.active(self.definition.name)

    def thread(self, post: Post) -> list[Post]:
        """The post, and then those that it replies to."""
        is_new = post in self.batch.new_posts
        return self.batch.thread(post) if is_new else [post, *self.inbox.posts.above(post)]

    def numbered(self, post_id: int | str) -> list[Post]:
        """Each channel's post of this number, however old."""
        digits = re.search(r"[0-9]{1,18}$", str(post_id).strip())
        number, found = int(digits[0]) if digits else 0, []
        for view in self.batch.views:
            shown = next((post for post in (*view.new, *view.window) if post.number == number), None)
            found.append(shown or (view.channel and self.inbox.posts.get(view.channel.id, number)))
        return [post for post in found if post]

    def tried(self, post: Post, since: Executor) -> list[str]:
        """The symbols that were entered on a post, or that were refused while a trade was under way."""
        refused = self.workspace.db.rows(
            "SELECT json_extract(args, '$.symbol') AS symbol FROM tool_calls INDEXED BY tool_calls_by_tick "
            "WHERE tick_id >= ? AND agent = ? AND tool = 'open_position' AND version_id IN "
            "(SELECT id FROM post_versions WHERE channel_id = ? AND number = ?)",
            *(since.tick_id, self.definition.name, post.channel.id, post.number),
        )
        entered = self._entries(source_key(post))
        return [*(one.symbol for one in entered), *(normalise(row["symbol"]) for row in refused)]

    def concerns(self, post: Post, symbol: str) -> bool:
        """True when the post, or the one that it answers, names the symbol."""
        parent = self.batch.parent(post)
        return self.names(post.text, symbol) or (parent is not None and self.names(parent.text, symbol))

    def names(self, text: str, symbol: str) -> bool:
        return _names(text, symbol, tuple(self.definition.config.aliases.items()))

    def prices(self, text: str, symbol: str) -> Call | None:
        return _prices(text, symbol, tuple(self.definition.config.aliases.items()))

    def _has_closed(self, post: Post, symbol: str) -> bool:
        """Under `opposite_call: close`, a call that has ended a trade is used up."""
        ended = self.definition.config.opposite_call == "close" and self.workspace.db.rows(
            "SELECT json_extract(args, '$.symbol') FROM tool_calls WHERE agent = ? AND result LIKE ? AND "
            "version_id IN (SELECT id FROM post_versions WHERE channel_id = ? AND number = ?)",
            *(self.definition.name, f"{OPPOSITE_CALL}%", *post.key),
        )
        return any(same_coin(normalise(row[0]), symbol) for row in ended or ())

    def _post(self, symbol: str, side: Side, post_id: int | str | None) -> Post | None:
        age = self.definition.config.max_signal_age
        fresh = self.inbox.fresh(self.batch, self.workspace.db.clock.now() - age)
        if post_id is not None:
            fresh = [post for post in fresh if is_post(post, post_id)]
            if len(fresh) > 1:
                choices = " or ".join(f"{post.channel.label}/{post.number}" for post in fresh)
                raise Refusal(f"post_id is ambiguous: write {choices}")
        for post in fresh:
            earlier = self._entries(source_key(post))
            if self.names(post.text, symbol):
                if not _opened(earlier, symbol, side) and not self._has_closed(post, symbol):
                    return post
            elif post_id is not None and not earlier:
                return post
        return None

    def _directive(self, among: Sequence[Directive], symbol: str, side: Side) -> Directive | None:
        for directive in reversed(among):
            withdrawn = self.workspace.directives.get(directive.id).state == "withdrawn"
            used = _opened(self._entries(f"directive:{directive.id}"), symbol, side)
            if not withdrawn and not used and self.names(directive.text, symbol):
                return directive
        return None

    def _entries(self, key: str) -> list[Executor]:
        backed = self.workspace.engine.ledger.backed_by(self.definition.name, key)
        return [executor for executor in backed if executor.status != "failed"]

    def _from_post(self, post: Post, symbol: str, side: Side) -> Backing:
        source = replace(source_of(post), flagged=not self.names(post.text, symbol))
        call = self.prices(post.text, symbol)
        if call is None:
            return Backing(source)
        quoted = quoted_in(post.text, call)
        if self.definition.config.levels == "posted" and call.side == side:
            return Backing(
                source,
                call.entry,
                call.stop,
                call.targets,
                quoted=quoted,
                entries=call.entries,
                at_market=call.at_market,
                breakout=call.breakout,
            )
        return Backing(source, quoted=quoted)


def source_of(post: Post) -> Source:
    channel = post.channel
    return Source(source_key(post), channel.label, channel.id, post.number, post.version_id, post.posted_at)


def quoted_in(text: str, call: Call | Quoted) -> Quoted:
    if isinstance(call, Call) and call.is_doubtful:
        return Quoted()  # a number that may be no price says nothing of which coin is meant
    return Quoted(call.entry, call.stop, call.targets, bool(_MAY_GROUP_THOUSANDS.search(text)))


def spellings(engine: Engine, definition: Definition) -> dict[str, str]:
    """What the reader is told: the owner's nicknames, and tickers that no capitals can mark."""
    account = definition.account()
    symbols = (*definition.symbols, *engine.listed_symbols(account))
    unmarked = {one.removesuffix(account.quote): one for one in symbols if not one.isascii()}
    return unmarked | definition.config.aliases


def coins_named(text: str, aliases: Mapping[str, str]) -> tuple[str, ...]:
    return _coins(text, tuple(aliases.items()))


def read_directive(directive: Directive, aliases: Mapping[str, str], active: Sequence[Executor]) -> Reading:
    return read(directive.text, aliases=aliases, held=[one.symbol for one in active])


def is_post(post: Post, post_id: int | str) -> bool:
    """`post_id` is a number, or `channel/number`."""
    channel, _, number = str(post_id).strip().rpartition("/")
    names = ("", str(post.channel.id), (post.channel.username or "").lower())
    return number.lstrip("#") == str(post.number) and channel.lstrip("@").lower() in names


@lru_cache(maxsize=256)
def _names(text: str, symbol: str, aliases: tuple[tuple[str, str], ...]) -> bool:
    """Every agent on a channel asks this of the same post, several times a tick."""
    return names_symbol(text, symbol, dict(aliases))


@lru_cache(maxsize=256)
def _coins(text: str, aliases: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(token.symbol for token in label(text, dict(aliases)) if token.sign))


@lru_cache(maxsize=256)
def _prices(text: str, symbol: str, aliases: tuple[tuple[str, str], ...]) -> Call | None:
    return prices_for(text, symbol, dict(aliases))


def source_key(post: Post) -> str:
    return f"post:{post.channel.id}/{post.original_number}"


def _opened(entries: list[Executor], symbol: str, side: Side) -> bool:
    return any(same_coin(entry.symbol, symbol) and entry.side == side for entry in entries)
