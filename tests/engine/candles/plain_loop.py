"""One call, followed candle by candle from the written rules. It shares no code with the engine.

A short is worked as a long on negated prices, so "below" always means "against the trade".
"""

from bisect import bisect_left
from dataclasses import dataclass, field

HOUR = 3_600_000


@dataclass(frozen=True)
class Settings:
    ladder: bool = False
    entry_shares: tuple = (1,)
    target_shares: tuple = (1,)
    stop_after_target: str = "off"
    expiry_hours: float = 4
    risk: float | None = None
    most: float = 100  # position_cost x leverage
    fee: float = 0.001
    slippage: float = 0.001
    stop_pct: float = 5
    target_pct: float = 10
    widest_stop_pct: float = 15
    drift_pct: float = 2
    hold_hours: float = 168


@dataclass(frozen=True)
class Call:
    way: int  # 1 for a long, -1 for a short
    posted: int  # ms
    decided: int
    entries: tuple = ()
    stop: float | None = None
    targets: tuple = ()
    says_breakout: bool = False


@dataclass(frozen=True)
class FollowUp:
    at: int
    stop: float | str | None = None
    targets: tuple = ()
    percent: float | None = None
    cancel: bool = False
    close: bool = False


@dataclass
class Outcome:
    ended: str = ""
    fills: list = field(default_factory=list)  # (quantity, price); an exit's quantity is negative
    pnl: float = 0.0


def parts(weights, count):
    cut = [weights[min(n, len(weights) - 1)] for n in range(count)]
    return [weight / sum(cut) for weight in cut]


def shifted(price, pct):
    return price + abs(price) * pct / 100


def follow(rows, call, follow_ups, settings):
    """Rows are (open time, open, high, low, close)."""
    step = rows[1][0] - rows[0][0]
    first = bisect_left(rows, (call.decided,))

    def last_close(moment):
        closed = bisect_left(rows, (moment - step + 1,))
        return call.way * (rows[closed - 1][4] if closed else rows[0][1])

    trade = _Trade(call, settings, last_close(call.posted), last_close(call.decided))
    news = sorted(follow_ups, key=lambda one: one.at)
    for index in range(first, len(rows)):
        time, *prices = rows[index]
        open_, high, low, close = (call.way * price for price in prices)
        while news and news[0].at <= time:
            trade.hear(news[0], last_close(news.pop(0).at))
        trade.candle(time, step, open_, max(high, low), min(high, low))
        if trade.outcome.ended:
            return trade.outcome
    if trade.held:
        trade.sell(trade.held, trade.slipped(close, -1))
    trade.outcome.ended = "end_of_data" if trade.outcome.fills else "unfilled"
    return trade.outcome


class _Trade:
    def __init__(self, call, settings, then, now):
        self.way, self.settings, self.outcome = call.way, settings, Outcome()
        prices = sorted({call.way * price for price in call.entries})
        self.breakout = bool(prices) and prices[0] > now
        prices = (prices if self.breakout else prices[::-1])[: 5 if settings.ladder else 1] or [None]
        shares = parts(settings.entry_shares, len(prices))
        planned = [now if price is None else price for price in prices]
        average = 1 / sum(share / price for share, price in zip(shares, planned, strict=True))
        self.stop = max(
            call.way * call.stop if call.stop else shifted(average, -settings.stop_pct),
            shifted(average, -settings.widest_stop_pct),
        )
        self.targets = sorted(call.way * price for price in call.targets)[:10] or [
            shifted(average, settings.target_pct)
        ]
        size = settings.most
        if settings.risk:
            each = (share * self.loss(1 / abs(self.slipped(price, 1)), self.slipped(price, 1), self.stop)
                    for share, price in zip(shares, planned, strict=True))  # fmt: skip
            size = min(size, settings.risk / sum(each))
        self.waiting = [(price, share * size) for price, share in zip(prices, shares, strict=True)]
        self.target_can_come_first = then < self.targets[0]
        self.stop_can_come_first = not call.says_breakout
        self.expires = call.decided + settings.expiry_hours * HOUR
        self.held = self.bought = self.paid = self.to_sell = 0.0
        self.lots, self.last_target, self.deadline, self.closing = None, None, None, False

    def slipped(self, price, sign):
        return shifted(price, sign * 100 * self.settings.slippage)

    def loss(self, quantity, entry, stop):
        out = self.slipped(stop, -1)
        return quantity * (entry - out + self.settings.fee * (abs(entry) + abs(out)))

    def book(self, quantity, price):
        self.held += quantity
        self.outcome.fills.append((quantity, abs(price)))
        self.outcome.pnl -= quantity * price + self.settings.fee * abs(quantity * price)

    def buy(self, cost, price):
        price = self.slipped(price, 1)
        self.book(cost / abs(price), price)
        self.bought += cost / abs(price)
        self.paid += cost / abs(price) * price

    def sell(self, quantity, price):
        self.book(-quantity, price)

    def leave(self, reason, price):
        self.sell(self.held, self.slipped(price, -1))
        self.outcome.ended = reason

    def hear(self, news, price):
        if news.cancel or news.close:
            self.waiting = []
        self.closing |= news.close
        if news.stop == "entry" and self.held:
            self.stop = max(self.stop, self.paid / self.bought)
        elif news.stop and news.stop != "entry":
            self.stop = max(self.stop, self.way * news.stop)  # a wider one waits for an owner
        if news.targets:
            self.targets, self.lots = sorted(self.way * one for one in news.targets), None
        if news.percent and self.held:
            self.to_sell += (self.held - self.to_sell) * news.percent / 100
            self.waiting = []

    def candle(self, time, step, open_, high, low):
        if time >= self.expires:
            self.waiting = []
        if not self.held:
            return self.first_fill(time, step, open_, high, low)
        if self.closing:
            return self.leave("closed", open_)
        if time >= self.deadline:
            return self.leave("time_limit", open_)
        if self.to_sell:
            left = 1 - self.to_sell / self.held
            self.sell(self.to_sell, self.slipped(open_, -1))
            self.to_sell, self.lots = 0.0, self.lots and [lot * left for lot in self.lots]
        return self.manage(open_, high, low)

    def reached(self, open_, high, low):
        """The waiting entries that this candle fills, each with its price."""
        found = []
        for price, cost in self.waiting:
            if price is None:
                found.append((price, cost, open_))
            elif self.breakout and high >= price:
                found.append((price, cost, max(open_, price)))
            elif not self.breakout and low <= price:
                found.append((price, cost, min(open_, price)))
        return found

    def take(self, entries):
        for price, cost, at in entries:
            self.waiting.remove((price, cost))
            self.buy(cost, at)

    def first_fill(self, time, step, open_, high, low):
        entries = self.reached(open_, high, low)
        at_open = [one for one in entries if one[2] == open_]
        stop_first = self.stop_can_come_first and (open_ if entries else low) <= self.stop
        target_first = self.target_can_come_first and (open_ if entries else high) >= self.targets[0]
        chased = self.breakout and at_open and open_ > shifted(at_open[0][0], self.settings.drift_pct)
        if not self.waiting or stop_first or target_first or chased:
            self.outcome.ended = "unfilled"
        elif entries:
            self.take(at_open or entries[:1])
            self.deadline = time + (0 if at_open else step) + self.settings.hold_hours * HOUR
            start = entries[0][2]
            self.manage(start, high if at_open else start, low)

    def manage(self, open_, high, low):
        stopped, hit = low <= self.stop, high >= self.targets[0]
        if open_ <= self.stop:
            return self.leave("stop_loss", open_)
        entries = self.reached(open_, high, low)
        if self.breakout:
            self.take([one for one in entries if one[2] < self.targets[0]])
        elif stopped or not hit:
            self.take([one for one in entries if one[2] > self.stop])
        if stopped:
            return self.leave("stop_loss", self.stop)
        while self.targets and high >= self.targets[0]:
            self.waiting = []
            self.lots = self.lots or [
                self.held * part for part in parts(self.settings.target_shares, len(self.targets))
            ]
            target = self.targets.pop(0)
            self.sell(self.lots.pop(0), target)
            if self.settings.stop_after_target != "off":
                self.stop = max(self.stop, self.paid / self.bought)
            if self.settings.stop_after_target == "previous_target" and self.last_target:
                self.stop = max(self.stop, self.last_target)
            self.last_target = target
        if not self.targets:
            self.outcome.ended = "take_profit"
        return None
