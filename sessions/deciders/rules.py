"""The keyless decider: it follows plainly structured calls, and does nothing when unsure."""

from engine.symbols import same_coin
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from feeds.posts import Post
from feeds.reader import Reading, names_symbol
from sessions.agents.directives import Directive
from sessions.deciders import Briefing, Outcome, Tools
from sessions.toolbox.follow_ups import question, read_follow_up
from sessions.toolbox.sources import known_symbols, read_directive, source_key
from sessions.views.markdown import clipped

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
                thread, aliases = briefing.batch.thread(post), briefing.definition.config.aliases
                reading = read_follow_up(
                    thread, aliases, known_symbols(briefing.definition, self._active(briefing))
                )
                if doubtful := self._perhaps_meant(briefing, reading, post):
                    questions.append(question(post, doubtful))
                skips[post.version_id] = await self._follow(briefing, tools, post, reading)
            lines.append(f"Post {post.number}: {skips[post.version_id]}")
        return Outcome("\n".join(lines), skips=skips, warning="\n\n".join(questions) or None)

    async def _obey(self, briefing: Briefing, tools: Tools, directive: Directive) -> str:
        reading = read_directive(directive, briefing.definition, self._active(briefing))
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

    async def _follow(self, briefing: Briefing, tools: Tools, post: Post, reading: Reading) -> str:
        if reading.kind in _NOT_A_CALL:
            return _NOT_A_CALL[reading.kind]
        cited = {
            "note": f"Post {post.number} of {post.channel.label}:\n{clipped(post.text, _QUOTED_CHARS)}",
            "post_id": f"{post.channel.label}/{post.number}",
        }
        replies = []
        for args in _closes(reading, self._following(briefing, post)):
            if any(same_coin(one.symbol, str(args["symbol"])) for one in self._active(briefing)):
                replies.append((await tools.call("close_position", args | cited, post)).text)
            else:
                replies.append(f"An exit, but no position in {args['symbol']} is open")
        for call in reading.entries:
            args = {"symbol": call.symbol, "position": call.side}
            replies.append((await tools.call("open_position", args | cited, post)).text)
        if (reading.closes_all or reading.cancels_all) and not replies:
            return "An exit from everything, but no such position follows this channel"
        return "; ".join(replies) or "An exit, but it is unclear which position is meant"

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
        elif trade.side in reading.cancels_all and trade.status != "open":
            only_unfilled.setdefault(trade.symbol, True)
    return [
        {"symbol": symbol, "only_unfilled": True} if cancels else {"symbol": symbol}
        for symbol, cancels in only_unfilled.items()
    ]
