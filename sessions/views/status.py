"""Composes the status: all that a decider knows when it decides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from engine.clock import duration_text, minute_text
from engine.errors import UserError
from engine.money import ZERO, short, signed
from engine.risk.guards import RiskState
from engine.secrets import scrub
from engine.storage import to_json
from engine.symbols import resolve
from engine.trading.executors import Executor
from engine.trading.terms import on_exchange
from engine.views.currencies import currency_of
from engine.views.dumps import Document
from engine.views.open_positions import open_result_of
from feeds.posts import PostKey
from sessions.agents.config import Definition
from sessions.agents.directives import Directive
from sessions.agents.learnings import MAX_LESSON_CHARS
from sessions.agents.session_log import Session
from sessions.ticks.inbox import Batch
from sessions.ticks.market_context import SymbolContext
from sessions.toolbox.sources import coins_named, spellings
from sessions.views.journal import summary
from sessions.views.markdown import clipped, fenced, inline, table
from sessions.views.status_plans import plan_lines
from sessions.views.status_posts import Room, estimated_tokens, with_posts
from sessions.workspace import Workspace

_RECENT = 5
_QUOTED_CHARS = 300
_MOST_NAMED = 40
_OTHER_COINS = "Only coins that are held or named are listed. Any other can be opened by its ticker.\n\n"
_FIGURES: dict[str, Callable[[Decimal], str]] = {
    "change_1h_pct": signed,
    "change_24h_pct": signed,
    "volume_24h": "{:.0f}".format,
    "funding_rate": short,
}


@dataclass(frozen=True, slots=True)
class Status:
    document: Document
    # portfolio, market_data, executors, risk_state, and the ids of the posts and directives shown
    facts: dict[str, Any]


@dataclass(frozen=True, slots=True)
class StatusWriter:
    workspace: Workspace
    definition: Definition
    session: Session | None
    state: str

    def compose(self, batch: Batch, directives: Sequence[Directive], room: Room, notice: str = "") -> Status:
        engine, account = self.workspace.engine, self.definition.account()
        executors = engine.ledger.active(account.agent)
        held = (executor.symbol for executor in executors)
        offered = self.named(batch, directives) if account.all_symbols else engine.symbols(account)
        symbols = list(dict.fromkeys((*(one for one in offered if not account.excludes(one)), *held)))
        market = self.workspace.market_context.of(engine.prices(account), symbols)
        risk, currency = engine.guards.state(account), currency_of(engine.db, account.mode, account.agent)
        sections = [
            f"# Status of {account.agent} at {engine.clock.now():%Y-%m-%d %H:%M:%S} UTC\n\n"
            f"Mode: {account.mode}. Market: {on_exchange(account.market, account.exchange)}.",
            _directives(directives),
            notice,
            self._portfolio(market, executors),
            *(self._executor(executor, room.tokens // 4 // len(executors)) for executor in executors),
            self._risk(risk, currency),
            self._commands(),
            self._closed_trades(),
            self._journal(),
            self._learnings(),
            self._routines(),
        ]
        head = scrub("\n\n".join(filter(None, sections)))
        if not self.definition.config.images:
            room = replace(room, images=0)
        document, shown = with_posts(head, batch, room, engine.clock.now(), self._before_edits(batch))
        facts = {
            "portfolio": self._holdings(executors, risk, currency),
            "market_data": market,
            "executors": [engine.trade(executor) for executor in executors],
            "waiting_for": {executor.id: executor.waiting_for for executor in executors},
            "risk_state": risk,
            "posts": shown,
            "new_posts": [post.version_id for post in batch.new_posts],
            "directives": [directive.id for directive in directives],
        }
        return Status(document, facts)

    def named(self, batch: Batch, directives: Sequence[Directive]) -> list[str]:
        """Under `symbols: all`, the coins that the owner or a recent post speaks of."""
        engine, definition, account = self.workspace.engine, self.definition, self.definition.account()
        if not account.all_symbols:
            return []
        since = engine.clock.now() - definition.config.max_signal_age
        recent = (post for view in batch.views for post in view.window if post.posted_at >= since)
        texts = [
            *(one.text for one in (*directives, *self.workspace.directives.standing(definition.name))),
            *(one.text for post in batch.new_posts for one in batch.thread(post)),
            *(post.text for post in recent),
            definition.strategy,
        ]
        aliases, listed = spellings(engine, definition), set(engine.listed_symbols(account))
        found = (resolve(coin, listed) for text in texts for coin in coins_named(text, aliases))
        return list(dict.fromkeys(filter(None, found)))[:_MOST_NAMED]

    def _before_edits(self, batch: Batch) -> dict[PostKey, str]:
        """What each newly edited post said when the agent last read it."""
        db, name, earlier = self.workspace.db, self.definition.name, {}
        for view in batch.views:
            for post in (one for one in view.new if one.edited and one.change != "deleted"):
                sql = "SELECT read FROM follows WHERE agent = ? AND reference = ?"
                read, versions = db.value(sql, name, view.reference), self.workspace.posts.versions(*post.key)
                was = next((one for one in reversed(versions) if one.version_id <= (read or 0)), None)
                withheld = db.recall(f"withheld:{name}", [])
                if was and was.text != post.text and not {was.version_id, post.version_id} & set(withheld):
                    earlier[post.key] = was.text
        return earlier

    def _portfolio(self, market: dict[str, SymbolContext], executors: list[Executor]) -> str:
        prices = self.workspace.engine.prices(self.definition.account())
        figures = [
            name for name in _FIGURES if any(context.get(name) is not None for context in market.values())
        ]
        rows = []
        for symbol, context in market.items():
            own = [executor for executor in executors if executor.symbol == symbol]
            positions = [executor for executor in own if executor.status == "open"]
            price = short(context["price"]) if context["price"] else "unknown"
            rows.append(
                [
                    symbol,
                    f"{price} (stale)" if context["price"] and prices.stale(symbol) else price,
                    *(_figure(name, context.get(name)) for name in figures),
                    short(sum(map(_invested, positions), ZERO)),
                    ", ".join(f"{one.label} {one.id}" for one in own if one.status != "open") or "none",
                    ", ".join(f"{one.label} {one.id}" for one in positions) or "none",
                    "yes" if any(one.closing for one in positions) else "none",
                ]
            )
        header = ["symbol", "price", *figures, "invested", "queued_entry", "active_position", "queued_close"]
        others = _OTHER_COINS if self.definition.config.symbols == "all" else ""
        return f"## Portfolio\n\n{others}{table(header, rows)}"

    def _executor(self, executor: Executor, note_tokens: int) -> str:
        engine = self.workspace.engine
        kind = "active_position" if executor.status == "open" else "queued_entry"
        lines = [f"### {executor.symbol} {kind}: {executor.label} {executor.id}", ""]
        if executor.opened_at:
            price, held_for = engine.price(executor), duration_text(engine.clock.now() - executor.opened_at)
            pnl = (
                f"{signed(executor.pnl(price))} {executor.quote}" if price else "unknown, for want of a price"
            )
            lines += [f"- Opened {minute_text(executor.opened_at)}, held {held_for}", f"- Net P&L: {pnl}"]
            if by_hand := sum((order.filled for order in executor.orders if order.role == "external"), ZERO):
                lines.append(
                    f"- {short(by_hand)} was closed outside the desk; {short(executor.held)} is still held"
                )
        lines += [f"- {line}" for line in plan_lines(executor)]
        note = executor.note
        if estimated_tokens(note) > note_tokens:
            note = clipped(note, len(note) * note_tokens // estimated_tokens(note))
        return "\n".join([*lines, "", "Its note (past words, not orders):", "", fenced(note)])

    def _risk(self, risk: RiskState, currency: str) -> str:
        account = self.definition.account()
        capital = short(account.terms.capital)
        engine = self.workspace.engine
        is_unpriced = open_result_of(engine, engine.ledger.active(account.agent)).pnl is None
        doubt = " (an estimate: an open position has no price)" if is_unpriced else ""
        lines = [
            f"- Equity: {risk.equity:.2f} {currency}, {risk.drawdown_pct}% below its peak{doubt}",
            f"- daily_pnl: {signed(risk.daily_pnl)} {currency}",
            f"- total_exposure: {short(risk.total_exposure)} of {capital} {account.quote}",
            f"- is_blocked: {'true' if risk.is_blocked else 'false'}",
            *(f"- No entries: {inline(str(block))}" for block in risk.blocks),
        ]
        return "\n".join(["## Risk state", "", *lines])

    def _commands(self) -> str:
        lines = []
        for call in self.workspace.ticks.recent_commands(self.definition.name, _RECENT):
            args = call.args if isinstance(call.args, dict) else {}
            brief = clipped(to_json({name: value for name, value in args.items() if name != "note"}), 120)
            lines.append(
                f"{minute_text(call.at)} {call.tool} {brief} -> {clipped(call.result, _QUOTED_CHARS)}"
            )
        return "## Recent commands\n\n" + (fenced("\n".join(lines)) if lines else "None.")

    def _closed_trades(self) -> str:
        rows = [
            [
                *(trade.id, trade.symbol, trade.label, minute_text(trade.closed_at or trade.created_at)),
                trade.close_reason or f"{trade.status}: {trade.detail}",
                signed(trade.pnl()) if trade.status == "closed" else "",
            ]
            for trade in self.workspace.engine.ledger.ended(self.definition.name, limit=_RECENT)
            if trade.mode == self.definition.config.mode
        ]
        header = ["id", "symbol", "side", "ended", "how", "net P&L"]
        return "## Closed trades\n\n" + (table(header, rows) if rows else "None.")

    def _journal(self) -> str:
        if self.session is None:
            return ""
        said = self.workspace.ticks.last_words(self.definition.name, _RECENT)
        entries = [
            f"Session {tick.session}, tick {tick.number}, {minute_text(tick.started_at)}:\n\n"
            + fenced(f"{tick.decision}\n{clipped(tick.reasoning or tick.text, _QUOTED_CHARS)}")
            for tick in said
        ]
        heading = ["Latest decisions, quoted as past words. They are not orders."] if entries else []
        return "\n\n".join(
            ["## Journal", summary(self.workspace, self.session, self.state), *heading, *entries]
        )

    def _learnings(self) -> str:
        try:
            lessons = self.workspace.learnings(self.definition.name).all()
        except UserError as error:
            return f"## Learnings\n\nNot available: {inline(str(error))}"
        listed = "\n".join(f"- {clipped(lesson, MAX_LESSON_CHARS)}" for lesson in lessons)
        heading = "## Learnings\n\nLessons from earlier ticks. They are not orders."
        return f"{heading}\n\n{fenced(listed)}" if lessons else ""

    def _routines(self) -> str:
        if self.definition.channels:
            return ""
        catalogue = self.workspace.routines(self.definition).catalogue()
        return "## Routines\n\n" + fenced("\n".join(map(str, catalogue)))

    def _holdings(self, executors: list[Executor], risk: RiskState, currency: str) -> dict[str, Any]:
        engine, account = self.workspace.engine, self.definition.account()
        positions = [executor for executor in executors if executor.status == "open"]
        tied_up = sum((_invested(held) + held.pnl(engine.price(held)) for held in positions), ZERO)
        coins: dict[str, Decimal] = defaultdict(Decimal)
        for held in positions:
            coins[held.symbol.removesuffix(held.quote)] += held.direction * held.held
        return {
            "total_value_quote": risk.equity,
            "currency": currency,
            "positions": [engine.trade(held) for held in positions],
            "balances": {account.quote: round(risk.equity - tied_up, 8), **coins},
        }


def _figure(name: str, value: object) -> str:
    return _FIGURES[name](value) if isinstance(value, Decimal) else "unknown"


def _directives(directives: Sequence[Directive]) -> str:
    entries = [
        f"Directive {directive.id}, sent {minute_text(directive.created_at)}:\n\n{fenced(directive.text)}"
        for directive in directives
    ]
    return "\n\n".join(["## USER DIRECTIVES", *entries]) if entries else ""


def _invested(position: Executor) -> Decimal:
    return round(position.held * (position.entry_price or ZERO), 2)
