"""What an agent's settings made it ignore of a call. Each is told once, on the first trade it affects."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from bot.service.store import Store
from engine.symbols import same_coin
from engine.trading.executors import Executor
from feeds.posts import Post
from feeds.reader import prices_for
from feeds.store import PostStore
from sessions.agents.config import Definition
from sessions.toolbox.follow_ups import read_follow_up
from sessions.toolbox.sources import source_key

_ROUNDING = Decimal("0.002")  # a real stop is moved to the exchange's price step


class Ignored(Store):
    def keys_on(self, trade: Executor) -> list[str]:
        """The settings that this trade's card names."""
        return [key for key, trade_id in self._told(trade.agent).items() if trade_id == trade.id]

    def note_levels(self, trade: Executor, aliases: Mapping[str, str]) -> None:
        if not (trade.source and trade.source.version_id):
            return
        call = prices_for(PostStore(self._db).version(trade.source.version_id).text, trade.symbol, aliases)
        if trade.terms.levels == "fixed" and call and (call.entry or call.stop or call.targets):
            self._note(trade, "levels")
        if trade.posted and trade.terms.entries == "first" and len(set(trade.posted.zone or ())) > 1:
            self._note(trade, "entries")
        stop, posted = trade.initial_stop, trade.posted and trade.posted.stop
        if stop and posted and not trade.revisions and trade.direction * (stop / posted - 1) > _ROUNDING:
            self._note(trade, "max_posted_stop_pct")

    def note_follow_up(self, definition: Definition, held: Sequence[Executor], post: Post) -> Executor | None:
        """The trade that a skipped post would have changed with `follow_updates` on."""
        trades = [one for one in held if one.source and one.source.channel_id == post.channel.id]
        if definition.config.follow_updates or not trades:
            return None
        thread = [post, *PostStore(self._db).above(post)]
        keys = {source_key(one) for one in thread[1:]}
        reading = read_follow_up(thread, definition.config.aliases, [one.symbol for one in trades])
        for action in reading.actions:
            for trade in trades:
                is_answered = trade.source is not None and trade.source.key in keys
                if same_coin(action.symbol, trade.symbol) if action.symbol else is_answered:
                    self._note(trade, "follow_updates")
                    return trade
        return None

    def _told(self, agent: str) -> dict[str, str]:
        told: dict[str, str] = self._db.recall(f"ignored:{agent}", {})
        return told

    def _note(self, trade: Executor, key: str) -> None:
        if key not in (told := self._told(trade.agent)):
            self._db.remember(f"ignored:{trade.agent}", told | {key: trade.id})
