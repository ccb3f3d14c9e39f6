"""The keyless decider: it follows plainly structured calls, and does nothing when unsure."""

from decimal import Decimal

from engine.money import exact
from engine.risk.revisions import asks_anything
from engine.symbols import same_coin
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from feeds.posts import Post
from feeds.reader import Action, Reading, names_symbol
from feeds.store import PostStore
from sessions.agents.directives import Directive
from sessions.deciders import Briefing, Outcome, Tools
from sessions.toolbox.follow_ups import question, read_follow_up
from sessions.toolbox.sources import read_directive, source_key
from sessions.toolbox.updates import edited_levels
from sessions.views.markdown import clipped

Arguments = dict[str, object]
_QUOTED_CHARS = 500
_NOT_A_CALL = {"update": "An update on an earlier call, not a new one", "noise": "No clear call in this post"}


class RulesDecider:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        lines, skips, questions = [], {}, []
        for directive in briefing.directives:
            lines.append(f"Directive {directive.id}: {await self._obey(briefing, tools, directive)}")
        for post in briefing.batch.new_posts:
            if post.change == "deleted":
                skips[post.version_id] = "The channel deleted this post"
            else:
                held = [one.symbol for one in self._active(briefing)]
                reading = read_follow_up(briefing.batch.thread(post), tools.aliases, held)
                if doubtful := self._perhaps_meant(briefing, reading, post):
                    questions.append(question(post, doubtful))
                updates, doubtful = self._updates(briefing, reading, post)
                if doubtful and reading.kind != "exit":
                    questions.append(question(post, doubtful, exits=False))
                skips[post.version_id] = await self._follow(briefing, tools, post, reading, updates)
            lines.append(f"Post {post.number}: {skips[post.version_id]}")
        return Outcome("\n".join(lines), skips=skips, warning="\n\n".join(questions) or None)

    async def _obey(self, briefing: Briefing, tools: Tools, directive: Directive) -> str:
        reading = read_directive(directive, tools.aliases, self._active(briefing))
        if not (reading.calls or reading.closes_all or reading.cancels_all):
            return (
                "not followed. The rules decider takes only plain orders, such as “long BTC” or “close ETH”."
            )
        note = f"The owner's directive {directive.id}."
        replies = [
            await tools.call("close_position", args | {"note": note})
            for args in _closes(reading, self._active(briefing))
        ]
        for call in reading.entries:
            args = {"symbol": call.symbol, "note": note, "position": call.side}
            replies.append(await tools.call("open_position", args))
        return "; ".join(reply.text for reply in replies) or "no such position is open"

    async def _follow(
        self, briefing: Briefing, tools: Tools, post: Post, reading: Reading, updates: dict[str, Arguments]
    ) -> str:
        if reading.kind in _NOT_A_CALL and not updates:
            if reading.actions and briefing.definition.config.follow_updates:
                return "A follow-up, but not plainly to a call that is being traded"
            return _NOT_A_CALL[reading.kind]
        cited = {
            "note": f"Post {post.number} of {post.channel.label}:\n{clipped(post.text, _QUOTED_CHARS)}",
            "post_id": f"{post.channel.label}/{post.number}",
        }
        replies = [
            (await tools.call("update_position", {"symbol": symbol} | args | cited, post)).text
            for symbol, args in updates.items()
        ]
        for args in _closes(reading, self._following(briefing, post)):
            if any(same_coin(one.symbol, str(args["symbol"])) for one in self._active(briefing)):
                replies.append((await tools.call("close_position", args | cited, post)).text)
            else:
                replies.append(f"An exit, but no position in {args['symbol']} is open")
        for call in reading.entries:
            if post.edited and any(same_coin(call.symbol, symbol) for symbol in updates):
                continue
            args = {"symbol": call.symbol, "position": call.side}
            replies.append((await tools.call("open_position", args | cited, post)).text)
        if (reading.closes_all or reading.cancels_all) and not replies:
            return "An exit from everything, but no such position follows this channel"
        return "; ".join(replies) or "An exit, but it is unclear which position is meant"

    def _updates(
        self, briefing: Briefing, reading: Reading, post: Post
    ) -> tuple[dict[str, Arguments], list[Executor]]:
        """What to ask for each symbol, and the trades that a follow-up which names none may be for."""
        if not briefing.definition.config.follow_updates:
            return {}, []
        trades = [one for one in self._following(briefing, post) if not one.closing]
        thread = briefing.batch.thread(post)
        keys = {source_key(one) for one in thread}
        answered = [one for one in trades if one.source and one.source.key in keys]
        updates: dict[str, Arguments] = {}
        doubtful = []
        for action in reading.actions:
            if action.action == "cancel_entries" and (reading.cancels or reading.cancels_all):
                continue  # `close_position` does it
            meant = [one for one in trades if action.symbol and same_coin(one.symbol, action.symbol)]
            if action.symbol is None and len(answered) != 1:
                doubtful = answered or ([] if len(thread) > 1 else trades)
            elif meant := meant or ([] if action.symbol else answered):
                updates[meant[0].symbol] = updates.get(meant[0].symbol, {}) | _arguments(action)
        for trade in answered if post.edited else ():
            source = trade.source
            if source and source.key == source_key(post) and source.version_id != post.version_id:
                edit = edited_levels(briefing.definition, PostStore(self._ledger.db), post, trade)
                if asks_anything(edit):
                    updates.setdefault(trade.symbol, {})
        return updates, doubtful

    def _perhaps_meant(self, briefing: Briefing, reading: Reading, post: Post) -> list[Executor]:
        """The trades that an exit may be for, if it names none, or another coin than the call it answers."""
        if reading.kind != "exit" or reading.closes_all or reading.cancels_all:
            return []
        if any(
            same_coin(call.symbol, one.symbol) for call in reading.calls for one in self._active(briefing)
        ):
            return []
        trades = [one for one in self._following(briefing, post) if not one.closing]
        thread = briefing.batch.thread(post)
        keys = {source_key(earlier) for earlier in thread}
        answered = [one for one in trades if one.source and one.source.key in keys]
        if reading.calls:
            # A coin that its call gave beside the one that is held is no surprise.
            texts, aliases = [one.text for one in thread[1:]], briefing.definition.config.aliases
            is_called = any(names_symbol(text, reading.calls[0].symbol, aliases) for text in texts)
            return [] if is_called else answered
        return answered or trades

    def _active(self, briefing: Briefing) -> list[Executor]:
        return self._ledger.active(briefing.definition.name)

    def _following(self, briefing: Briefing, post: Post) -> list[Executor]:
        return [
            one for one in self._active(briefing) if one.source and one.source.channel_id == post.channel.id
        ]


def _arguments(action: Action) -> Arguments:
    match action.action:
        case "move_stop":
            return {"stop": exact(action.stop) if isinstance(action.stop, Decimal) else action.stop}
        case "close_part":
            return {"close_percent": exact(action.percent or Decimal(50))}
        case "set_targets":
            return {"targets": list(map(exact, action.targets))}
    return {"cancel_entries": True}


def _closes(reading: Reading, in_reach: list[Executor]) -> list[dict[str, object]]:
    """ "Close all" spares what the same text opens, which its edit would otherwise close."""
    only_unfilled = {call.symbol: call.symbol in reading.cancels for call in reading.exits}
    for trade in in_reach:
        is_opened = any(
            call.side == trade.side and same_coin(call.symbol, trade.symbol) for call in reading.entries
        )
        if trade.closing or is_opened:
            continue
        if trade.side in reading.closes_all:
            only_unfilled[trade.symbol] = False
        elif trade.side in reading.cancels_all and (trade.status != "open" or trade.waiting_for):
            only_unfilled.setdefault(trade.symbol, True)
    return [
        {"symbol": symbol, "only_unfilled": True} if cancels else {"symbol": symbol}
        for symbol, cancels in only_unfilled.items()
    ]
