"""Tells the owner what a halted or delisted market means for a trade that holds coins."""

from engine.clock import minute_text
from engine.exchanges.venue import SymbolRules
from engine.live.turn import SOON, TradeTurn
from engine.trading.write_off import advice, stranded_key


def announce(turn: TradeTurn, rules: SymbolRules) -> None:
    trade, db = turn.executor, turn.ledger.db
    guarded = any(order.role == "stop" for order in turn.working)
    stranded = not rules.trading and not guarded
    if not stranded:
        turn.timers.pop("stranded", None)
    elif turn.waited("stranded") < turn.venue.settles_within:
        turn.again_in(4 * SOON)  # a futures settlement may be about to show
        return
    if stranded != db.recall(stranded_key(trade.id), False):
        db.remember(stranded_key(trade.id), stranded)
    if stranded:
        text = f"its market is halted or delisted, and it has NO STOP. {advice(trade.id)}"
        turn.alert_once(f"stranded{len(trade.orders)}", text)
    elif rules.trading and rules.delisted_at:
        when = minute_text(rules.delisted_at)
        text = (
            f"it is delisted at {when}. The exchange then settles it at a price of its own. Close it sooner."
        )
        turn.alert_once("delisting", text)
    elif not rules.trading and trade.closing:
        text = "the market is halted. Its stop stays, and it closes when trading resumes."
        turn.alert_once("exit halted", text)
    elif not rules.trading:
        turn.alert_once("halted", "the market is halted, so its orders cannot be changed for now.")
