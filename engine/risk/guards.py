"""The limits that block entries. None of them ever blocks an exit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from engine.clock import minute_text, start_of_day
from engine.money import ZERO, fraction, short
from engine.risk.block import Block as Block
from engine.risk.desk_limits import DESK_LOSS, DeskGuards
from engine.storage import Database, kinds
from engine.symbols import resolve
from engine.trading.broker import Brokers, broker_at
from engine.trading.costs import DEFAULT_COSTS, Costs
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger, next_marks
from engine.trading.terms import Account, Terms, amount_of, limit_text

_SAVE_MARK_EVERY = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class RiskState:
    equity: Decimal
    daily_pnl: Decimal
    drawdown_pct: Decimal
    total_exposure: Decimal
    is_blocked: bool  # for every symbol
    blocks: tuple[Block, ...]


@dataclass(slots=True)
class _Marks:
    """Kept as P&L and not as equity, so that editing `capital` trips no guard."""

    at: datetime
    last: Decimal
    day_start: Decimal
    peak: Decimal

    def floors(self, terms: Terms) -> tuple[Decimal, Decimal]:
        """The P&L at which the daily loss guard trips, and that at which the drawdown guard does."""
        drawdown = (terms.capital + self.peak) * fraction(terms.max_drawdown_pct)
        return self.day_start - amount_of(
            terms.max_daily_loss, terms.capital + self.day_start
        ), self.peak - drawdown


class Guards:
    def __init__(
        self, ledger: Ledger, brokers: Brokers, low_disk: Callable[[], bool], costs: Costs = DEFAULT_COSTS
    ) -> None:
        self.desk = DeskGuards(ledger, self, costs)
        self._ledger = ledger
        self._db = ledger.db
        self._brokers = brokers
        self._low_disk = low_disk

    def state(self, account: Account) -> RiskState:
        marks = self.observe(account)
        self.desk.observe(account.mode)
        blocks = (*self._stored(account), *self._cooldowns(account), *self._current(account))
        capital = account.terms.capital
        active = self._ledger.active(account.agent)
        return RiskState(
            equity=capital + marks.last,
            daily_pnl=marks.last - marks.day_start,
            drawdown_pct=round((marks.peak - marks.last) / max(capital + marks.peak, capital / 100) * 100, 2),
            total_exposure=sum((one.size for one in _taking_room(active)), ZERO),
            is_blocked=any(block.symbol is None for block in blocks),
            blocks=blocks,
        )

    def blocking(self, account: Account, entry: Executor) -> Block | None:
        """The first guard that this entry would break."""
        self.observe(account)
        self.desk.observe(account.mode)
        standing = (*self._stored(account), *self._cooldowns(account))
        blocks = [block for block in standing if block.symbol in (None, entry.symbol)]
        if entry.source and entry.source.by_owner:
            blocks = [block for block in blocks if block.guard != "model_budget"]  # it needs no model
        return next(iter(blocks + self._current(account, entry)), None) or self.desk.over_open_risk(entry)

    def observe(self, account: Account) -> _Marks:
        """Values the account now, and trips the daily loss and drawdown guards."""
        now, key = self._db.clock.now(), f"marks:{account.agent}:{account.mode}"
        stored = self._db.recall(key)
        before = _Marks(now, ZERO, ZERO, ZERO)
        if stored:
            before = _Marks(datetime.fromisoformat(stored[0]), *map(Decimal, stored[1:]))
        pnl = self._pnl(account, before.last)
        marks = _Marks(now, pnl, before.day_start, max(before.peak, pnl))
        new_day = before.at < start_of_day(now)
        if new_day:
            # After downtime the last value seen stands in for midnight, so losses since then still count.
            marks.day_start = pnl if now - start_of_day(now) < _SAVE_MARK_EVERY else before.last
        flat = not self._ledger.active(account.agent)
        moved = pnl != before.last and (flat or abs(now - before.at) >= _SAVE_MARK_EVERY)
        if not stored or new_day or moved or marks.peak != before.peak:
            self._db.remember(key, [now, marks.last, marks.day_start, marks.peak])
        self._trip(account, marks)
        return marks

    def leeway(self, account: Account) -> tuple[Decimal, Decimal]:
        """Values the account, and says how far its P&L can fall to a limit, and rise to its peak."""
        marks = self.observe(account)
        return marks.last - max(marks.floors(account.terms)), marks.peak - marks.last

    def block(self, agent: str, mode: str, block: Block) -> None:
        """Stores a block, and announces it unless it stands already. An empty mode means every mode."""
        where = (agent, mode, block.guard, block.symbol or "")
        standing = self._db.row(
            "SELECT 1 FROM blocks WHERE agent = ? AND mode = ? AND guard = ? AND symbol = ? "
            "AND (until IS NULL OR until > ?)",
            *(*where, self._db.clock.now()),
        )
        if not standing:
            with self._db.transaction():
                sql = "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)"
                self._db.execute(sql, *where, block.reason, block.until, block.ends)
                self._db.announce(kinds.Blocked(mode=mode, block=block), agent)
                if block.guard in ("daily_loss", "drawdown", DESK_LOSS):
                    for executor in self._ledger.active(agent):
                        if executor.waiting_for == "zone":
                            self._ledger.withdraw(executor.id, str(block))

    def lift(self, agent: str, mode: str, guard: str) -> bool:
        with self._db.transaction():
            sql = "DELETE FROM blocks WHERE agent = ? AND mode = ? AND guard = ?"
            lifted = self._db.execute(sql, agent, mode, guard).rowcount > 0
            if lifted:
                self._db.record("guard_lifted", agent, mode=mode, guard=guard)
        return lifted

    def reset_drawdown(self, account: Account) -> bool:
        """The owner's reset: today's equity becomes the peak."""
        with self._db.transaction():
            marks = self.observe(account)
            if not self.lift(account.agent, account.mode, "drawdown"):
                return False
            key = f"marks:{account.agent}:{account.mode}"
            self._db.remember(key, [marks.at, marks.last, marks.day_start, marks.last])
        return True

    def _pnl(self, account: Account, last: Decimal) -> Decimal:
        """A position with no price must not hide the others' losses, or pass for a gain."""
        total, priced = self._ledger.realised(account.agent, account.mode), True
        for executor in self._ledger.active(account.agent):
            if executor.status == "open":
                quote = broker_at(self._brokers, executor.place).prices.quote(executor.symbol)
                priced = priced and quote is not None
                total += executor.pnl(quote.price if quote else next_marks(executor)[1] or None)
        return total if priced else min(total, last)

    def _trip(self, account: Account, marks: _Marks) -> None:
        terms = account.terms
        daily_floor, drawdown_floor = marks.floors(terms)
        if marks.last <= daily_floor:
            tomorrow = start_of_day(marks.at) + timedelta(days=1)
            reason = f"Daily loss limit of {limit_text(terms.max_daily_loss, account.quote)} reached"
            self.block(
                account.agent, account.mode, Block("daily_loss", reason, minute_text(tomorrow), tomorrow)
            )
        if marks.last <= drawdown_floor:
            reason = f"Drawdown limit of {short(terms.max_drawdown_pct)}% reached"
            self.block(account.agent, account.mode, Block("drawdown", reason, "the owner resets it"))

    def _stored(self, account: Account) -> list[Block]:
        rows = self._db.rows(
            "SELECT * FROM blocks WHERE agent = ? AND mode IN ('', ?) AND (until IS NULL OR until > ?)",
            *(account.agent, account.mode, self._db.clock.now()),
        )
        return [
            Block(
                row["guard"],
                row["reason"],
                row["ends"],
                row["until"] and datetime.fromisoformat(row["until"]),
                row["symbol"] or None,
            )
            for row in rows
        ]

    def _cooldowns(self, account: Account) -> list[Block]:
        pause = timedelta(minutes=float(account.terms.cooldown_minutes))
        rows = self._db.rows(
            "SELECT symbol, max(closed_at) AS at FROM executors "
            "WHERE agent = ? AND closed_at > ? AND mode = ? AND close_reason = 'stop_loss' "
            "AND CAST(pnl AS REAL) < 0 GROUP BY symbol",
            *(account.agent, self._db.clock.now() - pause, account.mode),
        )
        ends = {row["symbol"]: datetime.fromisoformat(row["at"]) + pause for row in rows}
        return [
            Block("cooldown", f"Cooldown after a stop-out on {symbol}", minute_text(until), until, symbol)
            for symbol, until in ends.items()
        ]

    def _current(self, account: Account, entry: Executor | None = None) -> list[Block]:
        """Blocks that last as long as their cause. With no entry, those that would stop any."""
        blocks = room_blocks(account, self._ledger.active(account.agent), entry)
        prices = broker_at(self._brokers, account.place).prices
        if entry:
            quote = prices.quote(entry.symbol)
            blocks = symbol_blocks(account, entry.symbol, quote.volume_24h if quote else None) + blocks
        if entry and prices.stale(entry.symbol):
            blocks.append(stale_block(entry.symbol))
        elif not entry and all(
            prices.stale(resolve(symbol, prices.listed() or ()) or symbol)
            for symbol in account.whitelist(prices.listed())
        ):
            blocks.append(Block("stale_price", "Stale prices: none is current", "prices return"))
        if self._low_disk():
            blocks.append(Block("low_disk", "Low disk space", "space is freed"))
        return blocks


def symbol_blocks(account: Account, symbol: str, volume: Decimal | None) -> list[Block]:
    """Less than a day of candles gives no volume, so only real orders are refused for want of one."""
    if account.excludes(symbol):
        return [Block("excluded", f"{symbol} is in `exclude_symbols`", "it is taken out", symbol=symbol)]
    least = account.min_daily_volume
    limit = f"`min_daily_volume` of {least:,.0f}"
    if least and volume is None and account.mode != "paper":
        reason = f"The volume of {symbol} is unknown, and may be under the {limit}"
        return [Block("low_volume", reason, "the exchange reports it", symbol=symbol)]
    if volume is not None and volume < least:
        reason = f"{symbol} traded {volume:,.0f} {account.quote} in 24 hours, under the {limit}"
        return [Block("low_volume", reason, "it trades more", symbol=symbol)]
    return []


def stale_block(symbol: str) -> Block:
    reason = f"Stale price: {symbol} has no current price or candle"
    return Block("stale_price", reason, "prices return", symbol=symbol)


def _taking_room(trades: Sequence[Executor]) -> list[Executor]:
    """An entry behind a close starts only once that has ended, so what it replaces takes no room."""
    coming = {one.symbol for one in trades if one.status != "open" and not one.closing}
    return [one for one in trades if not (one.closing and one.symbol in coming)]


def room_blocks(account: Account, active: Sequence[Executor], entry: Executor | None) -> list[Block]:
    others = [one for one in active if not entry or one.id != entry.id]
    margins = [one.margin for one in _taking_room([*others, entry] if entry else others) if one is not entry]
    terms, blocks = account.terms, []
    if len(margins) >= terms.max_open_positions:
        reason = f"Maximum of {terms.max_open_positions} open positions reached"
        blocks.append(Block("positions", reason, "one ends"))
    if sum(margins) + (entry.margin if entry else terms.position_cost) > terms.capital:
        reason = f"Exposure would pass the capital of {short(terms.capital)} {account.quote}"
        blocks.append(Block("exposure", reason, "a position ends"))
    return blocks


def entries_halted(db: Database, grid: Executor) -> bool:
    """A running grid stops buying under a pause or a tripped limit. It needs no model, so no budget."""
    sql = (
        "SELECT 1 FROM blocks WHERE agent = ? AND mode IN ('', ?) AND symbol IN ('', ?) "
        "AND guard != 'model_budget' AND (until IS NULL OR until > ?)"
    )
    return db.row(sql, grid.agent, grid.mode, grid.symbol, db.clock.now()) is not None
