"""Puts the blocks of a post together into one reading."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

from feeds.reader.actions import read_actions
from feeds.reader.blocks import split_blocks, subject
from feeds.reader.coins import coin_of
from feeds.reader.entries import is_terse, read_entries
from feeds.reader.exits import Exit, listed_coins, read_exit
from feeds.reader.label import Labelled, label, labelled
from feeds.reader.languages import may_hide_a_denial
from feeds.reader.levels import collect_levels
from feeds.reader.reading import Action, Call, Reading
from feeds.reader.reports import is_update, reports_outcome
from feeds.reader.reversals import find_reversal
from feeds.reader.tokens import Token, has, says
from feeds.reader.vocabulary import ANY_SIDES, Role, Side
from feeds.struck import standing, unmarked

_OPPOSITE: dict[Side, Side] = {"long": "short", "short": "long"}
_LONGEST_SHARED_EXIT = 60  # tokens


def read(
    text: str,
    reply_to_text: str | None = None,
    aliases: Mapping[str, str] | None = None,
    *,
    held: Collection[str] = (),
) -> Reading:
    """What a post asks for. `aliases` maps a channel's nicknames of coins to symbols.

    The symbols in `held` are known to be coins, so their tickers need less of a sign.
    """
    sought = " ".join(coin_of(symbol).lower() for symbol in held)
    post = labelled(text, aliases, sought)
    # A call that is struck out still tells which trade the rest is about.
    earlier = text if reply_to_text is None and standing(text) != text else reply_to_text
    parent = None if earlier is None else _trades_in(label(unmarked(earlier), aliases, sought))
    reading = _read_whole(post, parent, is_reply=bool(reply_to_text))
    return Reading("noise") if reading.entries and may_hide_a_denial(post.tokens) else reading


def calls_in(text: str, aliases: Mapping[str, str] | None = None) -> tuple[Call, ...]:
    """The entries of a post, taking on trust the words in a language that the reader does not know."""
    return _read_whole(labelled(text, aliases), None, is_reply=False).entries


def prices_for(text: str, symbol: str, aliases: Mapping[str, str] | None = None) -> Call | None:
    """The levels that a post gives for this coin, or for no coin by name, whether or not it is a call."""
    coin = coin_of(symbol)
    post = labelled(text, aliases, coin.lower())
    for call in _read_alone(post).entries:
        if coin_of(call.symbol) == coin:
            return call
    is_nameless = not any(token.sign for token in post.tokens)
    for block in split_blocks(post.tokens):
        about = subject(block)
        if is_nameless or (about and coin_of(about.symbol) == coin):
            levels = collect_levels(block, symbol)
            if levels.labelled or len(levels.entry) > 1:
                stop = next(iter(levels.stops), None)
                entries = tuple(levels.entry)
                return Call(symbol, None, entries, stop, tuple(levels.targets), tuple(dict.fromkeys(entries)))
    return None


def names_a_coin(text: str, aliases: Mapping[str, str] | None = None) -> bool:
    return any(token.sign for token in label(text, aliases))


@lru_cache(maxsize=64)  # a call is read to decide, again for its prices, and again for each reply
def _read_alone(post: Labelled) -> Reading:
    return _read(post.tokens, None, is_reply=False)


def _read_whole(post: Labelled, parent: dict[str, Call] | None, *, is_reply: bool) -> Reading:
    tokens = post.tokens
    reading = (
        _read(tokens, parent, is_reply=is_reply) if is_reply or parent is not None else _read_alone(post)
    )
    priced = {call.symbol for call in reading.entries if call.entry}
    is_only_calls = priced and priced >= {token.symbol for token in tokens if token.sign}
    actions = [] if is_only_calls else read_actions(tokens, parent, is_call=bool(reading.entries))
    if (
        actions
        and reading.kind != "exit"
        and all(_only_names_the_trade(call, actions, tokens) for call in reading.entries)
    ):
        actions = read_actions(tokens, parent, is_call=False) if reading.entries else actions
        if not (reading.closes or reading.closes_all):
            return Reading("update", actions=tuple(actions))
        reading = replace(reading, kind="exit", calls=reading.closes, closes=())
    cancels = _cancel_actions(reading, tokens)
    # What is said of a trade that the post opens is advice, and of one that it closes is too late.
    settled = {
        coin_of(call.symbol)
        for call in (*reading.calls, *reading.closes)
        if call.symbol not in reading.cancels
    }
    if reading.closes_all:
        actions = []
    elif settled or not cancels:
        actions = [one for one in actions if one.symbol and coin_of(one.symbol) not in settled]
    return replace(reading, actions=(*cancels, *actions))


def _only_names_the_trade(call: Call, actions: list[Action], tokens: list[Token]) -> bool:
    """As "BTC long" does in "BTC long, stop to entry"."""
    own = [one for one in actions if one.symbol == call.symbol]
    levels = {level for one in own for level in (one.stop, *one.targets)}
    is_explained = levels >= {*filter(None, [call.stop]), *call.targets, *call.entry}
    is_implied = not call.entry and not has(tokens, *ANY_SIDES)  # only its stop and target make it a call
    return bool(own) and (is_explained or is_implied) and not says(tokens, "opening")


def _cancels(tokens: list[Token]) -> bool:
    """Whether the post withdraws an entry that it does not name, and closes nothing."""
    exits = _orders(split_blocks(tokens), terse=False, is_reply=True)[1]
    return bool(exits) and all(order.cancels for order in exits)


def _cancel_actions(reading: Reading, tokens: list[Token]) -> list[Action]:
    named = {token.symbol for token in tokens}
    sides = {call.symbol: call.side for call in reading.exits} if has(tokens, *ANY_SIDES) else {}
    actions = [
        Action("cancel_entries", one if one in named else None, sides.get(one)) for one in reading.cancels
    ]
    if reading.cancels_all:
        actions.append(
            Action("cancel_entries", side=reading.cancels_all[0] if len(reading.cancels_all) == 1 else None)
        )
    is_nameless = reading.kind == "exit" and not (actions or reading.calls or reading.closes_all)
    return [Action("cancel_entries")] if is_nameless and _cancels(tokens) else actions


def _read(tokens: list[Token], parent: dict[str, Call] | None, *, is_reply: bool) -> Reading:
    blocks = split_blocks(tokens)
    if reversal := _read_reversal(tokens, parent):
        return reversal
    entries, exits = _orders(blocks, terse=is_terse(tokens), is_reply=is_reply)
    if entries and not _have_levels(entries) and not exits and parent:
        exits = _sales_of_holdings(tokens, entries, parent)
    if exits and not _have_levels(entries):
        return _read_exits(exits, parent)
    if entries:
        opened = {coin_of(call.symbol) for call in entries}
        closing = _read_exits(exits, None)
        closes = tuple(call for call in closing.calls if coin_of(call.symbol) not in opened)
        cancels = tuple(call.symbol for call in closes if call.symbol in closing.cancels)
        return Reading("entry", tuple(entries), closes, cancels=cancels)
    if is_update(tokens, is_reply=is_reply) or any(map(_is_recap, blocks)):
        return Reading("update")
    return Reading("noise")


def names_symbol(text: str, symbol: str, aliases: Mapping[str, str] | None = None) -> bool:
    """Whether the text names the symbol's coin, in any spelling or by a nickname."""
    coin = coin_of(symbol.upper())
    tokens = label(text, aliases, sought=coin.lower())
    return any(token.role is Role.COIN and coin_of(token.symbol) == coin for token in tokens)


def _orders(blocks: list[list[Token]], *, terse: bool, is_reply: bool) -> tuple[list[Call], list[Exit]]:
    entries: dict[str, list[Call]] = {}
    exits = []
    for block in _with_whole_headings(blocks, is_reply=is_reply):
        calls, order = read_entries(block, is_terse=terse), read_exit(block, is_reply=is_reply)
        if order and (order.is_beyond_doubt or not _have_levels(calls)):
            exits.append(order)
            continue
        for call in calls:
            entries.setdefault(call.symbol, []).append(call)
    # A coin called both ways is two scenarios, not a call.
    agreed = [calls for calls in entries.values() if len({call.side for call in calls}) == 1]
    return [max(calls, key=lambda call: bool(call.stop or call.targets)) for calls in agreed], exits


def _with_whole_headings(blocks: list[list[Token]], *, is_reply: bool) -> list[list[Token]]:
    """Gives each coin of a list the exit that stands below the list."""
    whole: list[list[Token]] = []
    order: list[Token] = []
    for block in reversed(blocks):
        runs_on = order and block and block[-1].clause is whole[-1][0].clause
        is_list = order and listed_coins(block) and (runs_on or not has(block, *ANY_SIDES))
        if not is_list:
            heading = block[0].clause.within(block) if block else []
            rest = block[len(heading) :]
            below = read_exit(rest, is_reply=is_reply) if len(blocks) > 1 and listed_coins(heading) else None
            order = rest[:_LONGEST_SHARED_EXIT] if below and not below.symbols else []
        whole.append(block + order if is_list else block)
    return whole[::-1]


def _have_levels(calls: list[Call]) -> bool:
    return any(call.stop or call.targets for call in calls)


def _read_exits(exits: list[Exit], parent: dict[str, Call] | None) -> Reading:
    """`parent` is None unless the post is a reply."""
    closed: list[Call] = []
    left: set[str] = set()
    swept: set[Side] = set()
    withdrawn: set[Side] = set()
    for order in exits:
        if order.scope == "all trades" or (order.scope == "all" and parent is None):
            (withdrawn if order.cancels else swept).update([order.side] if order.side else _OPPOSITE)
        else:
            closed += (calls := _closed_by(order, parent or {}))
            left.update(call.symbol for call in calls if not order.cancels)
    return Reading(
        "exit",
        tuple(dict.fromkeys(closed)),
        closes_all=tuple(sorted(swept)),
        cancels=tuple(dict.fromkeys(call.symbol for call in closed if call.symbol not in left)),
        cancels_all=tuple(sorted(withdrawn - swept)),
    )


def _read_reversal(tokens: list[Token], parent: dict[str, Call] | None) -> Reading | None:
    """ "Close the long and open a short", as opposed to "cancelled" above the call that it quotes."""
    reversal = find_reversal(tokens)
    if reversal is None:
        return None
    earlier, exits = _orders(split_blocks(reversal.closing), terse=False, is_reply=parent is not None)
    entries, later = _orders(split_blocks(reversal.opening), terse=is_terse(tokens), is_reply=False)
    if earlier or not entries or not (reversal.is_spelled_out or _have_levels(entries)):
        return None
    reversed_trades = {
        coin_of(call.symbol): Call(call.symbol, _OPPOSITE[call.side]) for call in entries if call.side
    }
    is_reversal = parent is None and all(order.side and order.scope == "named" for order in exits)
    closing = _read_exits(exits, reversed_trades if is_reversal else parent)
    if not closing.calls and not closing.closes_all:
        return None
    closes, after = [], _read_exits(later, None)
    for call in (*closing.calls, *after.calls):
        held = reversed_trades.get(coin_of(call.symbol))
        if held and call.side != held.side and (call.side or not reversal.is_spelled_out):
            return None
        closes.append(Call(call.symbol, held.side) if held else call)
    cancels = (*closing.cancels, *after.cancels)
    return Reading("entry", tuple(entries), tuple(dict.fromkeys(closes)), closing.closes_all, cancels)


def _is_recap(block: list[Token]) -> bool:
    coin = subject(block)
    if coin is None:
        return False
    levels = collect_levels(block, coin.symbol)
    return bool(levels.labelled) and reports_outcome(block, levels)


def _trades_in(tokens: list[Token]) -> dict[str, Call]:
    """The trades that a replied-to post is about, by coin. It may itself be an update."""
    blocks = split_blocks(tokens)
    calls = _orders(blocks, terse=True, is_reply=False)[0]
    calls = calls or [Call(coin.symbol, None) for coin in map(subject, blocks) if coin and coin.sign]
    return {coin_of(call.symbol): call for call in calls}


def _sales_of_holdings(tokens: list[Token], entries: list[Call], parent: dict[str, Call]) -> list[Exit]:
    """ "Sell ARB" in reply to "Buy ARB" closes the purchase."""
    if has(tokens, Role.SHORT, Role.BUY, Role.LONG):
        return []
    held = [parent.get(coin_of(call.symbol)) for call in entries]
    return [Exit((call.symbol,), "long", True) for call in held if call and call.side == "long"]


def _closed_by(order: Exit, parent: dict[str, Call]) -> list[Call]:
    if order.symbols:
        known = {symbol: parent.get(coin_of(symbol)) for symbol in order.symbols}
        return [Call(symbol, order.side or (call.side if call else None)) for symbol, call in known.items()]
    fitting = [call for call in parent.values() if not order.side or call.side in (order.side, None)]
    return [Call(call.symbol, order.side or call.side) for call in fitting] if len(fitting) == 1 else []
