"""The sentences inside a verdict."""

import re
from collections.abc import Mapping
from datetime import timedelta

from engine.candles.series import CandleSeries, borrowed_note
from engine.clock import duration_text
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.money import short, signed
from engine.symbols import QUOTE
from sessions.agents.config import AgentConfig
from sessions.verdict.evidence import LEAST_TRADES, Evidence
from sessions.verdict.lone_trades import NO_CANDLES
from sessions.verdict.results import Book, Conduct, Lead
from sessions.verdict.text import span_text

_NO_CHANNEL = (
    "Its record has no channel post, so only its own trades are judged, against the same trades at random "
    "times and holding BTC. There is no call to copy, so it says nothing of any channel."
)
_BIAS_OF_HISTORY = "History holds no deleted post and only the last edit of each, which flatters a channel."
_BIAS_OF_A_RECORD = "The agent's book has its guards, pauses and directives in it. The control books do not."


def reason(
    evidence: Evidence, books: Mapping[str, Book], lead: Lead, conduct: Conduct, quote: str = QUOTE
) -> str:
    if books["agent"].trades:
        finding = _finding(evidence, books["agent"], lead, quote)
    else:
        cause = _why_no_trade(books["copy_all"], conduct)
        finding = f"The agent made no trade, so there is no result yet. {cause}"
        finding += f"A verdict takes at least {LEAST_TRADES} trades."
    return finding if conduct.posts else f"{finding} {_NO_CHANNEL}"


def _why_no_trade(copied: Book, conduct: Conduct) -> str:
    if not conduct.posts:
        return ""
    if not conduct.calls:
        return "The rules reader found no clear call in the posts. "
    if not copied.trades:
        return "There are no candles for the coins and times of the calls. "
    return "It took none of the calls: see its market, symbols and levels. Spot takes no shorts. "


def _finding(evidence: Evidence, book: Book, lead: Lead, quote: str) -> str:
    result = (
        f"{book.trades} trade{'s' * (book.trades != 1)} came to {signed(book.pnl)} {quote} after costs. "
        f"With luck taken out, that is {span_text(book.interval)}"
    )
    versus = f"{signed(lead.pnl)} {quote} ({span_text(lead.interval)})"
    if evidence.answer == "avoid":
        return f"{result}: a loss even at best."
    if evidence.answer == "follow":
        return f"{result}: a gain even at worst. The same trades at random times did worse, by {versus}."
    more, missing = evidence.more_trades(), LEAST_TRADES - book.trades
    if missing > 0:
        lack = f"{missing} {'is' if missing == 1 else 'are'} missing"
        outlook = "" if more == missing else f" About {more} more like these would be needed to decide."
        return f"{result}. A verdict takes at least {LEAST_TRADES} trades, so {lack}.{outlook}"
    if evidence.result.above_zero:
        doubt = f". But the market may explain it: the lead over the same trades at random times is {versus}."
    else:
        doubt = ": it could be a gain or a loss."
    if more is None:
        return f"{result}{doubt} No edge shows so far, and thousands more trades like these would not decide."
    return f"{result}{doubt} About {more} more like these would decide."


def setup(config: AgentConfig, basis: str) -> str:
    levels = f"target {short(config.take_profit_pct)}%, stop {short(config.stop_loss_pct)}%"
    parts = [
        f"{config.model if config.uses_model else config.decider} decider",
        "posted levels" if config.levels == "posted" else f"fixed levels ({levels})",
        _size(config),
    ]
    if config.exchange != DEFAULT_EXCHANGE:
        parts.append(EXCHANGES[config.exchange].title)
    if basis == "record":
        return ", ".join([*parts, config.market, f"its {config.mode} trades"])
    return ", ".join([*parts, "spot (no shorts)" if config.market == "spot" else "futures", "no guards"])


def _size(config: AgentConfig) -> str:
    size = f"{short(config.position_cost)} {config.quote} a trade"
    if config.leverage > 1 and config.market == "futures":
        size += f" at {config.leverage}x"
    if risk := config.risk_allowed(lambda: config.capital):
        return f"{short(risk)} {config.quote} at risk with up to {size}"
    return size


def biases(
    config: AgentConfig, basis: str, series: Mapping[str, CandleSeries], conduct: Conduct, *, grids: bool
) -> list[str]:
    found = [_BIAS_OF_HISTORY if basis == "history" else _BIAS_OF_A_RECORD]
    if note := borrowed_note(series):
        found.append(note)
    if grids:
        found.append("At random times a grid is repeated as one plain long, so the lead is a rough measure.")
    if series:
        coarsest = timedelta(milliseconds=max(one.interval_ms for one in series.values()))
        found.append(
            f"Candles of up to {duration_text(coarsest)} hide the order of prices: an entry waits for "
            "the next one, and a stop beats a target in the same one."
        )
    if config.uses_model and basis == "history":
        found.append("The model may remember this period from its training, and so seem to foresee it.")
    if NO_CANDLES in conduct.untradable:
        found.append("Calls with no candles, such as those on delisted coins, are in no book.")
    is_funded = config.costs == "exchange" and any(one.funding for one in series.values())
    funding = "" if is_funded else "no funding and "
    return [
        *found,
        f"Simulated fills pay {funding}a flat slippage, however thin the market.",
        "The 95% holds for one channel and one setup. Try twenty, and one may pass by luck.",
        "It judges the period seen. A channel can change.",
    ]


def kind_of_refusal(message: str) -> str:
    """Without its prices, so that like reasons can be counted together."""
    if "wrong side" in message:
        return "The posted stop is on the wrong side"
    if "is too little for" in message:
        return "The size is under the exchange's minimum"
    return re.sub(r"( at)? \d[\d.]*", "", message)
