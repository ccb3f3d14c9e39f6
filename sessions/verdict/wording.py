"""The sentences inside a verdict."""

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal

from engine.candles.series import CandleSeries, borrowed_note
from engine.clock import duration_text
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.money import short
from engine.symbols import QUOTE
from sessions.agents.config import AgentConfig
from sessions.verdict.evidence import LEAST_TRADES, Evidence
from sessions.verdict.lone_trades import NO_CANDLES
from sessions.verdict.results import Answer, Book, Conduct, Lead
from sessions.verdict.text import WAY_TITLES

_NO_CHANNEL = (
    "Its record has no channel post, so only its own trades are judged, against the same trades at random "
    "times and holding BTC. There is no call to copy, so it says nothing of any channel."
)
_BIAS_OF_HISTORY = "History holds no deleted post and only the last edit of each, which flatters a channel."
_BIAS_OF_A_RECORD = "The agent's book has its guards, pauses and directives in it. The control books do not."


def reason(
    evidence: Evidence,
    books: Mapping[str, Book],
    lead: Lead,
    conduct: Conduct,
    quote: str = QUOTE,
    ways: Mapping[str, Evidence] | None = None,
    basis: str = "history",
) -> str:
    """The answer, and then the result of a call. `evidence` is that of the better way."""
    ways = ways or {"agent": evidence}
    if evidence.trades:
        result = _result(ways, "call" if conduct.posts else "trade", quote)
        finding = f"{_answer(evidence, ways, lead, basis)} {result}"
    else:
        cause = _why_no_trade(books["copy_all"], conduct)
        finding = f"The agent made no trade, so there is no result yet. {cause}"
        finding += f"A verdict takes at least {LEAST_TRADES} trades."
    return finding if conduct.posts else f"{finding} {_NO_CHANNEL}"


def next_step(answer: Answer, way: str, basis: str, more: int | None, weeks: int | None) -> str:
    is_running = basis == "record"
    if answer == "follow" and is_running:
        return "Keep it running, and ask again before you give it more money."
    if answer == "follow":
        return f"Follow it {WAY_TITLES[way]} on paper first, and risk money only if the paper trades agree."
    if answer == "avoid" and is_running:
        return "Stop this agent, or keep it on paper only."
    if answer == "avoid":
        return f"Put no money on this {'setup' if way == 'agent' else 'channel'}, and try another."
    wait = "Keep it on paper" if is_running else "Risk no money yet: follow it on paper"
    if more is None:
        return f"{wait}, or try another. Even thousands more trades like these would not decide."
    if weeks is None:
        return f"{wait}, and ask again after at least {more} more trades."
    pace = (
        f"{weeks} week{'s' * (weeks != 1)}, which at this pace is about {more} more trade{'s' * (more != 1)}"
    )
    return f"{wait}, and ask again in {pace}."


def _answer(evidence: Evidence, ways: Mapping[str, Evidence], lead: Lead, basis: str) -> str:
    who = "This agent" if basis == "record" else "This channel"
    way = next(name for name, one in ways.items() if one is evidence)
    how = "" if basis == "record" else f" {WAY_TITLES[way]}"
    if evidence.answer == "follow":
        return f"{who} is worth following{how}: it made more than luck or the market would explain."
    if all(one.answer == "avoid" for one in ways.values()):
        how = how if len(ways) == 1 else ", either as posted or with fixed levels"
        if not all(one.finding.earns_too_little for one in ways.values()):
            return (
                f"{who} is not worth following{how}: trading at random times does about as well, or better."
            )
        edge = max(one.finding.worthwhile / one.position_cost for one in ways.values())
        return f"{who} is not worth following{how}: a gain of even {edge:.1%} a trade is ruled out."
    if ruled_out := [name for name, one in ways.items() if one.answer == "avoid"]:
        bad, other = (WAY_TITLES[name] for name in (*ruled_out, *(ways.keys() - ruled_out)))
        return f"{who} is not worth following {bad}, and {other} it is too early to tell."
    if (missing := LEAST_TRADES - evidence.trades) > 0:
        lack = f"{missing} {'is' if missing == 1 else 'are'} missing"
        return f"It is too early to tell: a verdict takes at least {LEAST_TRADES} trades, so {lack}."
    if evidence.finding.gains:
        gap = "not clearly more" if lead.pnl > 0 else "no more"
        return f"It is too early to tell: it gained {gap} than at random times, so the market may explain it."
    return "It is too early to tell: the result so far could be luck."


def _result(ways: Mapping[str, Evidence], noun: str, quote: str) -> str:
    def result(name: str, one: Evidence) -> str:
        amount, how = one.result.total / one.trades, f" {WAY_TITLES[name]}" if len(ways) > 1 else ""
        money = f"{abs(amount):.2f} {quote} of {short(round(Decimal(one.position_cost), 2))}"
        return f"{'made' if amount > 0 else 'lost'} {abs(amount) / one.position_cost:.2%}{how} ({money})"

    results = (result(name, one) for name, one in ways.items() if one.trades)
    return f"After costs, the average {noun} {' and '.join(results)}."


def _why_no_trade(copied: Book, conduct: Conduct) -> str:
    if not conduct.posts:
        return ""
    if not conduct.calls:
        return "The rules reader found no clear call in the posts. "
    if not copied.trades:
        return "There are no candles for the coins and times of the calls. "
    return "It took none of the calls: see its market, symbols and levels. Spot takes no shorts. "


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
        "Of twenty channels or setups judged one by one, one may pass by luck. `compare` allows for that.",
        "It judges the period seen. A channel can change.",
    ]


def kind_of_refusal(message: str) -> str:
    """Without its prices, so that like reasons can be counted together."""
    if "wrong side" in message:
        return "The posted stop is on the wrong side"
    if "is too little for" in message:
        return "The size is under the exchange's minimum"
    return re.sub(r"( at)? \d[\d.]*", "", message)
