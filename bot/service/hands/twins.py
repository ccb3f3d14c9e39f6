"""A live agent against its paper twin on the calls that both traded, which shows what real fills cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from engine.money import ZERO, signed
from engine.storage import Database
from engine.trading.executors import Executor
from engine.trading.ledger import Ledger
from engine.trading.terms import Mode

_KEY = "twins"
_Call = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Twins:
    """Since the copy was made. A percentage is a mean over calls, and above zero where live did worse."""

    live: str
    paper: str
    calls: int  # that both have traded to the end
    only_live: int
    only_paper: int
    currency: str | None
    live_result: Decimal
    paper_result: Decimal
    entry_slippage_pct: Decimal | None
    exit_slippage_pct: Decimal | None  # where both ended for the same reason, and the owner changed neither
    exits_compared: int
    extra_fees_pct: Decimal | None


def note_twins(db: Database, live: str, paper: str) -> None:
    last_trade = db.value("SELECT coalesce(max(seq), 0) FROM executors")
    db.remember(_KEY, [*db.recall(_KEY, []), [live, paper, last_trade]])


def rename_twin(db: Database, old: str, new: str) -> None:
    db.remember(_KEY, [[new if one == old else one for one in pair] for pair in db.recall(_KEY, [])])


def twins(db: Database) -> list[Twins]:
    return [_compared(db, *pair) for pair in db.recall(_KEY, [])]


def twins_text(pair: Twins) -> str:
    def gap(percent: Decimal, worse: str = "worse", better: str = "better") -> str:
        amount = round(abs(percent), 3)
        return f"{amount}% {worse if percent > 0 else better}" if amount else "the same"

    lines = [f"{pair.live} against {pair.paper}", f"Calls that both have finished: {pair.calls}"]
    if pair.entry_slippage_pct is not None and pair.extra_fees_pct is not None:
        exits = pair.exit_slippage_pct
        lines += [
            f"Live {signed(pair.live_result)} · paper {signed(pair.paper_result)} {pair.currency}",
            f"Live entries: {gap(pair.entry_slippage_pct)}",
            "Live exits: none ended alike"
            if exits is None
            else f"Live exits: {gap(exits)} ({pair.exits_compared} ended alike)",
            f"Live fees: {gap(pair.extra_fees_pct, 'of the size more', 'of the size less')}",
        ]
    if pair.only_live or pair.only_paper:
        lines.append(f"Entered only live: {pair.only_live} · only on paper: {pair.only_paper}")
    return "\n".join(lines)


def _compared(db: Database, live: str, paper: str, after: int) -> Twins:
    real, simulated = _by_call(db, live, "live", after), _by_call(db, paper, "paper", after)
    pairs = [
        (one, twin)
        for call, trades in real.items()
        for one, twin in zip(trades, simulated.get(call, ()), strict=False)
        if one.status == twin.status == "closed"
    ]
    alike = [pair for pair in pairs if _ended_alike(*pair)]
    return Twins(
        live=live,
        paper=paper,
        calls=len(pairs),
        only_live=len(real.keys() - simulated.keys()),
        only_paper=len(simulated.keys() - real.keys()),
        currency="+".join(sorted({one.quote for pair in pairs for one in pair})) or None,
        live_result=sum((one.pnl() for one, _ in pairs), ZERO),
        paper_result=sum((twin.pnl() for _, twin in pairs), ZERO),
        entry_slippage_pct=_mean(
            one.direction * _above(one.entry_price, twin.entry_price) for one, twin in pairs
        ),
        exit_slippage_pct=_mean(
            -one.direction * _above(one.exit_price, twin.exit_price) for one, twin in alike
        ),
        exits_compared=len(alike),
        extra_fees_pct=_mean(_fee_share(one) - _fee_share(twin) for one, twin in pairs),
    )


def _by_call(db: Database, agent: str, mode: Mode, after: int) -> dict[_Call, list[Executor]]:
    """What the owner opened by hand was not entered at the same moment, so it is left out."""
    sql = "SELECT id FROM executors WHERE agent = ? AND mode = ? AND seq > ? AND opened_at NOT NULL"
    found: dict[_Call, list[Executor]] = defaultdict(list)
    ledger = Ledger(db)
    for trade in (ledger.get(row["id"]) for row in db.rows(f"{sql} ORDER BY seq", agent, mode, after)):
        if trade.source and trade.source.post_id and not trade.source.by_owner:
            found[trade.source.key, trade.symbol, trade.side].append(trade)
    return found


def _ended_alike(one: Executor, twin: Executor) -> bool:
    by_hand = any(change.source and change.source.by_owner for change in (*one.revisions, *twin.revisions))
    is_same = (one.close_reason, one.close_note) == (twin.close_reason, twin.close_note)
    return (
        is_same
        and not by_hand
        and not (one.close_note or "").startswith(("Closed by the owner", "The owner"))
    )


def _above(price: Decimal | None, other: Decimal | None) -> Decimal:
    return price / other - 1 if price and other else ZERO


def _fee_share(trade: Executor) -> Decimal:
    return trade.fees / (trade.quantity * trade.entry_price) if trade.entry_price else ZERO


def _mean(shares: Iterable[Decimal]) -> Decimal | None:
    found = list(shares)
    return round(sum(found, ZERO) / len(found) * 100, 4) if found else None
