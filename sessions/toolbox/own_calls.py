"""Reads a call that the owner makes: typed, forwarded, or a post that an agent skipped."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from engine.errors import UserError
from engine.risk.checks import Backing
from engine.risk.hands import OWNER, OwnCall
from engine.secrets import scrub
from engine.symbols import same_coin
from engine.trading.executors import Executor, Source
from feeds.posts import Post
from feeds.reader import Call, numbers_in, read
from sessions.agents.config import Definition
from sessions.toolbox.sources import quoted_in, source_of
from sessions.views.markdown import clipped

EXAMPLE = "SOL long 150 sl 146 tp 155 160"
MAX_CALL_CHARS = 8000
_PRICE = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)*[kKxX%]?(?!\w)")


def typed_call(
    aliases: Mapping[str, str], text: str, cost: Decimal | None = None, *, quoted: bool = False
) -> OwnCall:
    """Every number that the owner types must count. A `quoted` text is a channel's, and may hold others."""
    call = _only_call(aliases, text)
    used = {*call.entry, *call.entries, *call.targets, call.stop}
    for word in () if quoted else _PRICE.findall(text):
        # A word can be a list, or the first part of "98 000".
        spellings = {one * scale for one in numbers_in(word) for scale in (1, 1000)}
        if word.strip("0") and not spellings & used:
            raise UserError(
                f"{word} is on the wrong side for a {call.side}, or is no entry, stop or target. Write "
                f"prices only, as “{EXAMPLE}”. Size and leverage come from the agent's settings."
            )
    source = replace(OWNER, key="owner:quoted") if quoted else OWNER
    note = scrub(f"The owner's own call: {clipped(text, 500)}")
    return _own(call, source, text, note, cost)


def skipped_call(
    aliases: Mapping[str, str], post: Post, cost: Decimal | None = None, symbol: str | None = None
) -> OwnCall:
    """It stays the post's trade, so that its follow-ups count. Its age is the owner's to judge."""
    source = replace(source_of(post), posted_at=None, by_owner=True)
    note = f"The owner chose to trade post {post.number} of {post.channel.label}."
    return _own(_only_call(aliases, post.text, symbol), source, post.text, note, cost)


def refuse_unusable_levels(definition: Definition, text: str, held: list[Executor]) -> None:
    """A directive would be followed without them, which is not what the owner ordered."""
    config = definition.config
    reading = read(text, aliases=config.aliases, held=[one.symbol for one in held])
    takes_levels = config.levels == "posted" and config.decider != "rules"
    if not takes_levels and any(call.entry or call.stop or call.targets for call in reading.entries):
        raise OwnLevels(
            f"{definition.name} cannot take prices from a directive, and would enter at market with its own "
            "stop and target. Nothing was sent. To trade at your levels, use /open or "
            f'`signaldesk open {definition.name} "…"` with the same words.'
        )
    moved = [one.symbol for one in reading.actions if one.symbol and one.action != "cancel_entries"]
    if trade := next((one for one in held for symbol in moved if same_coin(one.symbol, symbol)), None):
        raise UserError(
            f"A directive cannot move a stop or a target, or close a part. Nothing was sent. Use the card of "
            f"{trade.symbol} in /positions, `signaldesk move {trade.id}` or "
            f"`signaldesk close {trade.id} --percent N`."
        )


class OwnLevels(UserError):
    """The same words would do as the owner's own call."""


def _only_call(aliases: Mapping[str, str], text: str, symbol: str | None = None) -> Call:
    if len(text) > MAX_CALL_CHARS:
        raise UserError(f"A call is at most {MAX_CALL_CHARS:,} characters.")
    calls = read(text, aliases=aliases).entries
    calls = tuple(one for one in calls if symbol is None or same_coin(one.symbol, symbol))
    if len(calls) != 1:
        found = "more than one call" if calls else "no call"
        raise UserError(f"There is {found} in this. Write one coin, a side and any prices, as “{EXAMPLE}”.")
    return calls[0]


def _own(call: Call, source: Source, text: str, note: str, cost: Decimal | None) -> OwnCall:
    assert call.side is not None
    levels = (call.entry, call.stop, call.targets)
    backing = Backing(
        source, *levels, quoted=quoted_in(text, call), entries=call.entries, breakout=call.breakout
    )
    return OwnCall(call.symbol, call.side, backing, note, cost)
