"""Scores models on labelled posts, to find the cheapest one that is good enough. It calls them, at your cost.

python -m benchmarks.model_accuracy AGENT POSTS.jsonl [POSTS.jsonl ...] [--model NAME ...] [--budget USD]
"""

import argparse
import asyncio
import json
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from bot.settings import load_settings
from engine.clock import SimulatedClock
from engine.errors import Refusal, UserError
from engine.money import ZERO
from engine.risk.checks import Backing
from engine.secrets import describe
from engine.storage import Database
from engine.symbols import normalise, plain_symbol
from engine.trading.executors import Source
from engine.views.dumps import Document
from feeds.posts import Post
from feeds.reader import read
from sessions.agents.config import Defaults, Definition
from sessions.agents.file import agent_in_home
from sessions.deciders import Briefing, DeciderError, Outcome, Tools
from sessions.deciders.pool import DeciderPool
from sessions.models.providers import Providers, provider_of, providers_in, with_model
from sessions.toolbox.calls import ToolResult
from sessions.toolbox.specs import CloseArguments, OpenArguments, UpdateArguments, find_tool
from tests.bench import BTC, CHANNEL, FREE, AgentBench

Order = tuple[object, ...]  # what is to be done, the coin, and its terms
_KINDS = {"entry": "open", "exit": "close"}
_GROUPS = ("calls", "follow-ups", "others")
_MOST_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class Case:
    id: str
    text: str
    reply_to: str | None
    group: str
    coins: tuple[str, ...]  # the first is held, unless the post is a call
    side: str
    price: Decimal
    wanted: set[Order]
    tolerated: tuple[str, ...]  # kinds of order on which its label is silent


@dataclass
class Score:
    model: str
    asked: Counter[str] = field(default_factory=Counter)
    right: Counter[str] = field(default_factory=Counter)
    false_actions: int = 0
    failed: int = 0
    cost: Decimal = ZERO
    is_cost_known: bool = True
    seconds: float = 0
    misses: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        posts = self.asked.total() or 1
        shares = ", ".join(f"{group} {self.right[group]}/{self.asked[group]}" for group in _GROUPS)
        cost = (
            f"{100 * self.cost / posts:.2f} USD a 100 posts{'' if self.is_cost_known else ' (price assumed)'}"
        )
        errors = f"false actions {self.false_actions}, failed {self.failed}"
        return f"{self.model}: {shares}, {errors}, {cost}, {self.seconds / posts:.1f} s a post"


def read_cases(path: Path) -> list[Case]:
    """Of either file that reader_accuracy.py takes. Posts marked ambiguous are left out."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    posts = (json.loads(line, parse_float=Decimal) for line in lines if line.strip())
    return [_case(post) for post in posts if not post.get("ambiguous")]


def _case(post: dict[str, Any]) -> Case:
    kind, text, reply_to = _KINDS.get(post["kind"], post["kind"]), post["text"], post.get("reply_to_text")
    labelled = post.get("calls") or ([post] if post.get("symbol") else [])
    named = [*read(text, reply_to).calls, *read(reply_to or "").calls]
    coins = [normalise(one["symbol"]) for one in labelled] or [one.symbol for one in named[:1]] or [BTC]
    sides = [one.get("side") for one in labelled] + [one.side for one in named]
    side, coin = next(filter(None, sides), "long"), plain_symbol(coins[0])
    wanted: set[Order] = set()
    if kind == "open":
        wanted = {(kind, _coin(one["symbol"]), one["side"]) for one in labelled}
    elif kind in ("close", "cancel"):
        wanted = {(kind, plain_symbol(one)) for one in coins}
    elif kind == "partial_close":
        wanted.add(("close_part", coin, round(100 * (post.get("fraction") or Decimal("0.5")))))
    if kind != "open" and post.get("stop"):
        wanted.add(("move_stop", coin, post["stop"]))
    if kind != "open" and post.get("targets"):
        wanted.add(("set_targets", coin, *sorted(post["targets"])))
    # No label has the price of that day. The post's own numbers keep the status from contradicting it.
    numbers = [*post.get("entries", ()), *(price for one in named for price in one.entries)]
    if not numbers and isinstance(post.get("stop"), Decimal | int):
        numbers = [post["stop"] * Decimal("1.02" if side == "long" else "0.98")]
    numbers += re.findall(r"\d+\.\d+(?![\d%xX])|\d{3,6}(?![\d.%xX])", f"{reply_to} {text}")
    price = next(filter(None, map(Decimal, numbers)), Decimal(100))
    tolerated = {"update": ("move_stop", "close_part", "set_targets", "cancel"), "close": ("cancel",)}
    group = "calls" if kind == "open" else "follow-ups" if wanted else "others"
    return Case(
        str(post["id"]), text, reply_to, group, tuple(coins), side, price, wanted, tolerated.get(kind, ())
    )


def _coin(symbol: str) -> str:
    return plain_symbol(normalise(symbol))


class _Examiner:
    """Stands between the model and its tools, so that the score is of its orders and not of the gate."""

    def __init__(self, pool: DeciderPool) -> None:
        self.orders: set[Order] = set()
        self._pool = pool

    async def decide(self, briefing: Briefing, tools: Tools) -> Outcome:
        self._tools, self.specs, self.aliases = tools, tools.specs, tools.aliases
        return await self._pool.decide(briefing, self)

    async def call(self, name: str, args: object, about: Post | None = None) -> ToolResult:
        try:
            asked = find_tool(self.specs, name).validate(args)
        except Refusal as refusal:
            return ToolResult(Document(str(refusal)), is_error=True)
        match asked:
            case OpenArguments():
                self.orders.add(("open", _coin(asked.symbol), asked.position))
            case CloseArguments():
                self.orders.add(("cancel" if asked.only_unfilled else "close", _coin(asked.symbol)))
            case UpdateArguments():
                self.orders.update(_updates(asked))
            case _:
                return await self._tools.call(name, args, about)
        return ToolResult(Document("queued"))


def _updates(asked: UpdateArguments) -> list[Order]:
    coin, percent = _coin(asked.symbol), round(asked.close_percent or 0)
    orders = [
        (asked.stop, ("move_stop", coin, asked.stop)),
        (asked.targets, ("set_targets", coin, *sorted(asked.targets or ()))),
        (percent, ("close", coin) if percent == 100 else ("close_part", coin, percent)),
        (asked.cancel_entries, ("cancel", coin)),
    ]
    return [order for is_given, order in orders if is_given]


async def _set_scene(bench: AgentBench, definition: Definition, case: Case) -> None:
    """Any post but a call meets a trade that it could be about. For a cancel, that has not filled."""
    bench.prices.listed = lambda: case.coins
    bench.start()
    bench.agent.redefine(replace(definition, name=bench.agent.name, defaults=Defaults(whitelist=case.coins)))
    bench.account = replace(bench.account, symbols=case.coins)
    for coin in case.coins:
        await bench.price(coin, case.price)
    is_held, number = case.group != "calls", None
    if is_held or case.reply_to:
        earlier = bench.post(case.reply_to or f"{' '.join(case.coins)} {case.side.upper()}")
        bench.agent.inbox.mark_read(bench.agent.inbox.batch(max_chars=10**6))
        number = earlier.number
        source = Source(
            f"post:{number}", CHANNEL.label, CHANNEL.id, number, earlier.version_id, earlier.posted_at
        )
        for coin in case.coins[:5] if is_held else ():
            bench.queue(coin, case.side, f"Post {number}", Backing(source))
        if not any(order[0] == "cancel" for order in case.wanted):
            await bench.wait(seconds=1)
    bench.post(case.text, reply_to=number if case.reply_to else None)


async def score(
    definition: Definition, providers: Providers, cases: Sequence[Case], budget: Decimal
) -> Score:
    """Each post is a tick on a desk of its own. It ends early if the budget is spent or the model down."""
    config = definition.config
    total, failures = Score(config.model if config.uses_model else config.decider), 0
    definition = definition.with_settings(
        mode="paper",
        channels=("@calls",),
        symbols=None,
        exclude_symbols=(),
        follow_updates=True,
        fallback_model=None,
        daily_model_budget=budget,
    )
    for case in cases:
        if total.cost >= budget or failures == _MOST_FAILURES_IN_A_ROW:
            break
        db = Database(None, SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC)))
        async with AgentBench(db, FREE) as bench:
            await _set_scene(bench, definition, case)
            pool = DeciderPool(bench.workspace, providers=providers)
            if config.uses_model:
                await pool.client(pool.provider(config))  # loading the SDK is no part of its time
            bench.agent.decider = examiner = _Examiner(pool)
            began, error = time.perf_counter(), None
            try:
                await bench.agent.tick("post")
            except DeciderError as failure:
                error = describe(failure)
            total.seconds += time.perf_counter() - began
            await pool.close()
            total.cost += bench.workspace.model_calls.spend(bench.agent.name)
            total.is_cost_known &= (bench.workspace.model_calls.usage(1) or {}).get("cost", ZERO) is not None
        db.close()
        failures = failures + 1 if error else 0
        _mark(total, case, examiner.orders, error)
    return total


def _mark(total: Score, case: Case, orders: set[Order], error: str | None) -> None:
    if "cancel" in case.tolerated and case.wanted:  # one file's exits include cancels
        orders = {("close", *one[1:]) if one[0] == "cancel" else one for one in orders}
    is_false = any(order[0] not in case.tolerated for order in orders - case.wanted)
    is_right = case.wanted <= orders and not is_false and not error
    total.asked[case.group] += 1
    total.right[case.group] += is_right
    total.false_actions += is_false
    total.failed += bool(error)
    if not is_right:
        total.misses.append(
            f"{case.id}: labelled {case.wanted or 'nothing'}, got {error or orders or 'nothing'}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agent", help="the agent whose strategy and model settings are used")
    parser.add_argument("posts", type=Path, nargs="+", help="labelled posts, as for reader_accuracy.py")
    parser.add_argument("--model", action="append", help="another model, named as for fallback_model")
    parser.add_argument("--budget", type=Decimal, default=Decimal(2), help="USD for each model; 2 by default")
    parser.add_argument("--limit", type=int, help="score only this many posts")
    parser.add_argument("--misses", action="store_true", help="list the posts that were misread")
    arguments = parser.parse_args()
    try:
        settings = load_settings()
        agent, providers = (
            agent_in_home(settings.home, arguments.agent, settings.defaults),
            providers_in(settings),
        )
        cases = [case for path in arguments.posts for case in read_cases(path)]
        random.Random(1).shuffle(cases)  # so that a run that ends early has met every kind
        cases = cases[: arguments.limit]
        for name in arguments.model or [agent.config.model if agent.config.uses_model else "rules"]:
            if name == "rules":
                config = agent.config.model_copy(update={"decider": name})
            else:
                config = with_model(providers, agent.config, name)
                provider_of(providers, config).require_key()
            total = asyncio.run(score(replace(agent, config=config), providers, cases, arguments.budget))
            print(total, *(total.misses if arguments.misses else ()), sep="\n", flush=True)
            if total.asked.total() < len(cases):
                why = "Raise --budget" if total.cost >= arguments.budget else total.misses[-1]
                print(f"  Stopped after {total.asked.total()} of {len(cases)} posts. {why}")
    except (UserError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
