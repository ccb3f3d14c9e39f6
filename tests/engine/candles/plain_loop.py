"""One call, followed candle by candle from the written rules. It shares no code with the engine.

A short is worked as a long on negated prices, so "below" always means "against the trade".
Where the rules are silent, a comment that begins with "Chosen" says what the desk does.
"""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

HOUR = 3_600_000


@dataclass(frozen=True)
class Settings:
    ladder: bool = False
    entry_shares: tuple = (1,)
    target_shares: tuple = (1,)
    stop_after_target: str = "off"
    expiry_hours: float = 4
    risk: float | None = None
    margin: float = 100
    leverage: int = 1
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
    decided: int  # ms
    entries: tuple = ()
    stop: float | None = None
    targets: tuple = ()
    says_breakout: bool = False
    at_market: bool = False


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
        return call.way * rows[bisect_left(rows, (moment - step + 1,)) - 1][4]

    trade = _Trade(call, settings, last_close(call.decided))
    news = sorted(follow_ups, key=lambda one: one.at)

    def hear(until):
        while news and news[0].at <= until and not trade.outcome.ended:
            trade.hear(news[0], last_close(news.pop(0).at))

    for index in range(first, len(rows)):
        time, *prices = rows[index]
        open_, *ends, close = (call.way * price for price in prices)
        hear(time)
        if not trade.outcome.ended:
            trade.begin(time, open_, is_first=index == first)
        hear(time + step - 1)
        if not trade.outcome.ended:
            trade.candle(time + step, open_, max(ends), min(ends), close)
        if trade.outcome.ended:
            return trade.outcome
    if trade.held:
        trade.leave("end_of_data", close)
    return replace(trade.outcome, ended=trade.outcome.ended or "unfilled")


@dataclass(frozen=True)
class _Entry:
    price: float | None  # None is at market
    planned: float
    share: float


class _Trade:
    def __init__(self, call, settings, then):
        self.way, self.settings, self.then, self.outcome = call.way, settings, then, Outcome()
        self.posted_stop = call.stop and call.way * call.stop
        prices = sorted({call.way * price for price in call.entries})
        if settings.ladder and call.at_market and prices and prices[-1] < shifted(then, -settings.drift_pct):
            prices.append(then)  # "now, and more at 95"
        self.breakout = bool(prices) and prices[0] > then
        self.chased_to = shifted(max(prices or [then]), settings.drift_pct)
        # Chosen: a target behind every entry is passed over, and so is an entry behind the stop.
        self.targets = sorted(
            {call.way * one for one in call.targets if call.way * one > min(prices or [then])}
        )
        prices = [price for price in prices if not call.stop or price > self.posted_stop]
        self.furthest = min(prices or [then])
        prices = (prices if self.breakout else prices[::-1])[: 5 if settings.ladder else 1] or [None]
        self.entries = [
            _Entry(price, self.slipped(price if self.breakout else min(price or then, then), 1), share)
            for price, share in zip(prices, parts(settings.entry_shares, len(prices)), strict=True)
        ]
        self.stop = self.stop_for(self.entries[0].planned)
        self.size = settings.margin * settings.leverage
        if settings.risk:
            each = (
                one.share * self.loss(one.planned) for one in self.entries if (one.price or then) > self.stop
            )
            self.size = min(self.size, settings.risk / sum(each))
        self.risk = self.size * self.loss(self.entries[0].planned)
        self.waiting, self.says_breakout = list(self.entries), call.says_breakout
        self.expires = call.decided + settings.expiry_hours * HOUR
        self.held = self.bought = self.paid = self.to_sell = 0.0
        self.lots, self.taken, self.deadline, self.closing = None, [], None, False

    def stop_for(self, first_fill):
        """Chosen: a stop that is missing or too wide is measured from the ladder's planned average."""
        average, later = first_fill, max if self.breakout else min
        if len(self.entries) > 1:
            average = 1 / sum(one.share / later(one.price, first_fill) for one in self.entries)
        if self.posted_stop:
            return max(self.posted_stop, shifted(average, -self.settings.widest_stop_pct))
        return shifted(average, -self.settings.stop_pct)

    def slipped(self, price, sign):
        return shifted(price, sign * 100 * self.settings.slippage)

    def loss(self, entry):
        """At the stop, of each unit of money spent at this price."""
        out = self.slipped(self.stop, -1)
        return (entry - out + self.settings.fee * (abs(entry) + abs(out))) / abs(entry)

    def book(self, quantity, price):
        self.held += quantity
        self.outcome.fills.append((quantity, abs(price)))
        self.outcome.pnl -= quantity * price + self.settings.fee * abs(quantity * price)

    def buy(self, entry, price):
        """Chosen: flat costs slip every entry. Sized by risk, a worse price than planned buys less."""
        price, cost = self.slipped(price, 1), entry.share * self.size
        allowed = cost * self.loss(entry.planned) if entry.price else self.risk
        if self.settings.risk and cost * self.loss(price) > allowed:
            cost = allowed / self.loss(price)
        self.waiting.remove(entry)
        self.book(cost / abs(price), price)
        self.bought += cost / abs(price)
        self.paid += cost / abs(price) * price

    def leave(self, reason, price):
        self.book(-self.held, self.slipped(price, -1))
        self.outcome.ended = reason

    def withdraw(self):
        """Rule 4: what has filled stays."""
        self.waiting = []
        if not self.held:
            self.outcome.ended = "unfilled"

    def hear(self, news, price):
        """Chosen: a level that the price is past already is not followed, and entries go at once."""
        targets = sorted(self.way * one for one in news.targets)
        targets = [one for one in targets if one > (price if self.held else self.furthest)]
        stop = (
            self.held and self.paid / self.bought
            if news.stop == "entry"
            else news.stop and self.way * news.stop
        )
        # Rule 7: a wider stop waits for an owner, and a replay has none.
        if stop and self.stop < stop < (
            price if self.held else max(one.price or price for one in self.entries)
        ):
            self.stop = self.posted_stop = stop
        if targets:
            self.targets, self.lots, self.old_targets = targets, None, False
        if news.percent:
            self.to_sell += (1 - self.to_sell) * news.percent / 100
        if news.cancel or news.close or news.percent:
            self.withdraw()
        self.closing |= news.close

    def begin(self, time, open_, *, is_first):
        """Market orders fill at the open, and from here on what was moved counts (rule 8)."""
        self.old_stop, self.old_posted_stop, self.old_targets = self.stop, self.posted_stop, True
        if time >= self.expires and self.waiting:
            self.withdraw()
        if not self.held:
            if is_first and self.waiting:
                self.candle(time, open_, open_, open_, open_)
        elif self.closing or time >= self.deadline:
            self.leave("closed" if self.closing else "time_limit", open_)
        elif self.to_sell:
            # Chosen: the open targets divide what is left.
            self.book(-self.held * self.to_sell, self.slipped(open_, -1))
            self.to_sell, self.lots = 0.0, None

    def reached(self, open_, high, low):
        """Rule 2. Chosen: a breakout that has gapped too far fills only if the price comes back."""
        for one in list(self.waiting):
            if one.price is None:
                yield one, open_
            elif self.held and one.price <= self.old_stop:
                continue
            elif not self.breakout and low <= one.price:
                yield one, min(open_, one.price)
            elif self.breakout and high >= one.price and low <= self.chased_to:
                yield one, min(max(open_, one.price), self.chased_to)

    def candle(self, closes_at, open_, high, low, close):
        if self.held:
            return self.manage(open_, high, low)
        entry, price = next(self.reached(open_, high, low), (None, None))
        # Chosen: the stop or the first target ends a call that has not filled, but for rule 3.
        worst, best = (open_, open_) if entry else (low, high)
        if self.old_posted_stop and worst <= self.old_posted_stop and not self.says_breakout:
            return self.withdraw()
        if self.old_targets and self.targets and self.then < self.targets[0] <= best:
            return self.withdraw()
        if entry is None:
            return None
        fill = self.slipped(price, 1)
        self.stop = self.stop_for(fill)
        if self.posted_stop == self.old_posted_stop:
            self.old_stop = self.stop
        self.targets = [one for one in self.targets[:10] if one > fill] or [
            shifted(fill, self.settings.target_pct)
        ]
        self.deadline = closes_at + self.settings.hold_hours * HOUR
        self.buy(entry, price)
        # Chosen: after a resting entry only the candle's worst price counts, unless it filled at the open.
        if price < open_:
            high = price
        elif price > open_ and open_ <= self.old_stop:
            low = min(close, price)  # rule 3: that it began past the stop does not count
        return self.manage(price, high, low)

    def manage(self, open_, high, low):
        stopped = low <= self.old_stop
        hit = self.old_targets and high >= self.targets[0] and not stopped
        for entry, price in self.reached(open_, high, low):
            # Chosen: a candle that touches a later resting entry and the first target takes the target.
            is_late = price >= self.targets[0] if self.breakout else price != open_
            if not (hit and is_late) and not (self.breakout and open_ <= self.old_stop):
                self.buy(entry, price)
        if stopped:
            return self.leave("stop_loss", min(open_, self.old_stop))
        while hit and self.targets and high >= self.targets[0]:
            self.take_profit()
        return None

    def take_profit(self):
        """Rule 1."""
        self.waiting, rule = [], self.settings.stop_after_target
        if self.lots is None:
            weights = parts(self.settings.target_shares, len(self.taken) + len(self.targets))[
                len(self.taken) :
            ]
            self.lots = [self.held * weight / sum(weights) for weight in weights]
        self.taken.append(self.targets.pop(0))
        self.book(-self.lots.pop(0), self.taken[-1])
        if rule != "off" and len(self.taken) == 1:
            self.stop = max(self.stop, self.paid / self.bought)
        elif rule == "previous_target":
            self.stop = max(self.stop, self.taken[-2])
        if not self.targets:
            self.outcome.ended = "take_profit"
