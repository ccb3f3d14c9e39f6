"""What a front end can have a running desk do."""

import asyncio
import importlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING

from bot.service.chat.notices import set_loudness
from bot.service.confirm_tokens import ConfirmationNeeded as ConfirmationNeeded
from bot.service.confirm_tokens import ConfirmTokens, Offer
from bot.service.hands.housekeeping import Housekeeping
from bot.service.hands.text import entry_question, follow_up_question
from bot.service.hands.trades import OwnersHands
from bot.service.history import Progress
from bot.service.queries import Queries
from bot.service.runtime import Runtime
from engine.errors import UserError
from engine.trading.executors import Executor
from engine.trading.write_off import write_off
from sessions.agents.agent import Agent
from sessions.agents.config import PLACE_KEYS
from sessions.agents.directives import MAX_DIRECTIVE_CHARS, Directive
from sessions.agents.edits import edit_agent, with_setting, with_strategy
from sessions.agents.file import FRONT_MATTER
from sessions.agents.session_log import Session
from sessions.rerun import Changes, Estimate, Replayed, Report, Reruns
from sessions.templates import create_agent, create_from_settings
from sessions.ticks.log import Tick
from sessions.ticks.outside_calls import call_from_outside
from sessions.ticks.rehearsal import Rehearsal, dry_run, preview_post
from sessions.toolbox.calls import ToolResult
from sessions.toolbox.own_calls import refuse_unusable_levels
from sessions.verdict.results import Verdict
from sessions.verdict.store import load_verdict

if TYPE_CHECKING:
    from aiogram import Bot

    from feeds.bot_source import BotFeed

_PREVIEW_TICKS = 40
_MOST_PREVIEW_FAILURES = 3


def awaits_approval(trade: Executor) -> bool:
    return trade.status == "waiting" and trade.waiting_for == "approval"


def proposal_number(trade: Executor) -> int | None:
    """Names the follow-up that waits. No later one of this trade gets the same number."""
    waiting = trade.proposal
    return next((number for number, one in enumerate(trade.revisions, 1) if one is waiting), None)


class Commands(Queries):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._halts: Counter[str] = Counter()  # so that a Stop outranks a start that is still being checked
        self.tokens = self.store(ConfirmTokens)
        self.hands = OwnersHands(runtime, self)
        self.housekeeping = Housekeeping(runtime, self)
        self.limit_shown = runtime.balances.limit_shown
        self.balance, self.set_limit = runtime.balances.balance, runtime.balances.set_limit
        self.connections, self.watch_health = runtime.connections, runtime.watch_health
        self.set_loudness = partial(set_loudness, runtime.db)
        self.make_standing = runtime.workspace.directives.make_standing
        self.withdraw_directive = runtime.workspace.directives.withdraw

    async def start(
        self, name: str, *, new_session: bool = False, number: int | None = None, confirmed: bool = False
    ) -> Session:
        """Resumes the current session, or the one numbered, or begins a new one."""
        self.refresh()
        agent = self._roster.get(name)
        definition = agent.definition
        if problem := self._roster.problems.get(name):
            raise UserError(problem)
        if definition.config.uses_model:
            self._runtime.deciders.provider(definition.config).require_key()
        if definition.config.mode != "paper":
            halts = self._halts[name]
            findings = await self._runtime.markets.preflight(definition.account())
            if definition.config.mode == "live" and not confirmed:
                warning = f"{name} will trade real money on {self.exchange_title(name)}."
                raise ConfirmationNeeded("\n".join([warning, *findings]))
            if (agent.definition, self._halts[name]) != (definition, halts):
                raise UserError(f"{name} was changed or stopped during the checks. Start it again.")
        return agent.start(new_session=new_session, number=number)

    async def start_offered(self, offer: Offer) -> Session:
        was_paused = self.agent(offer.agent).state == "paused"
        session = await self.start(offer.agent, **offer.args)
        if self.tokens.withdrawn(offer):
            # The exchange's checks take time. No tick can run between the start and this.
            (self.pause if was_paused else self.stop)(offer.agent)
            raise UserError("You stopped or paused it during the checks, so it was not started.")
        return session

    def pause_unless_stopped(self, name: str) -> bool:
        if self.agent(name).state == "stopped":
            self.tokens.withdraw(name)
            return False
        self.pause(name)
        return True

    def pause(self, name: str) -> None:
        self._halts[name] += 1
        self.tokens.withdraw(name)
        self.agent(name).pause()

    def stop(self, name: str) -> None:
        self._halts[name] += 1
        self.tokens.withdraw(name)
        self.agent(name).stop()

    def inject_directive(self, name: str, text: str) -> Directive:
        if len(text) <= MAX_DIRECTIVE_CHARS:
            refuse_unusable_levels(self.agent(name).definition, text, self.active_trades(name))
        return self._workspace.directives.add(self.agent(name).name, text)

    async def run_once(self, name: str) -> Tick | None:
        """One real tick, now."""
        agent = self.agent(name)
        if agent.state == "stopped" or agent.definition.config.decider == "external":
            raise UserError(f"{name} runs no ticks while it is stopped or `external`.")
        return await self._runtime.runners[name].tick_now()

    async def call_tool(self, name: str, tool: str, args: object) -> ToolResult:
        return await call_from_outside(self.agent(name), tool, args)

    def close_trade(self, trade_id: str, note: str = "Closed by the owner.") -> Executor:
        """Closes this trade and never a later one in its symbol, or cancels its entry."""
        return self._engine.request_close(self.trade(trade_id).id, note)

    def write_off(self, trade_id: str, price: Decimal | None = None) -> Executor:
        trade = self.trade(trade_id)
        return write_off(self._engine.ledger, trade, self._engine.prices(trade), price)

    def close_all(self) -> list[Executor]:
        """Pauses every running agent, and closes every position."""
        active = self._engine.ledger.active()
        self._halts.update(self._roster.agents.keys())
        self.tokens.withdraw()
        with self._db.transaction():
            for agent in self._roster.agents.values():
                if agent.state == "running":
                    agent.pause()
            return [self.close_trade(executor.id, "The owner closed everything.") for executor in active]

    def approve(self, trade_id: str) -> Executor:
        entry = self.trade(trade_id)
        return self._engine.approve(self.agent(entry.agent).definition.account(), entry.id)

    def reject(self, trade_id: str) -> bool:
        """Only an entry that awaits approval, so that a late Skip never sells a position."""
        if waits := awaits_approval(self.trade(trade_id)):
            self.close_trade(trade_id, "Skipped by the owner.")
        return waits

    def answer_proposal(self, trade_id: str, number: int, *, approve: bool) -> bool:
        """False unless that very follow-up still waits, so that an old button never answers a newer one."""
        if waits := proposal_number(self.trade(trade_id)) == number:
            self._engine.answer_proposal(trade_id, approve=approve)
        return waits

    def waiting_for_owner(self) -> dict[str, str]:
        """What waits for Approve, by trade."""
        asks = {trade.id: self._asked(trade) for trade in self.active_trades()}
        return {trade_id: text for trade_id, text in asks.items() if text}

    def answer(
        self, trade_id: str, *, approve: bool, confirmed: bool = False, seen: str | None = None
    ) -> tuple[Executor, str]:
        """An entry or a follow-up, whichever waits. Approving shows it first: a newer one may have come."""
        trade = self.trade(trade_id)
        if (asked := self._asked(trade)) is None:
            raise UserError(f"Nothing of {trade.id} waits for approval: it is {trade.status}.")
        number = None if awaits_approval(trade) else proposal_number(trade)
        if seen is not None and seen != str(number):
            raise UserError(f"What waits on {trade.id} has changed since it was shown. Nothing was done.")
        if approve and not confirmed:
            raise ConfirmationNeeded(asked, str(number))
        if number:
            self.answer_proposal(trade.id, number, approve=approve)
        else:
            (self.approve if approve else self.reject)(trade.id)
        return self.trade(trade.id), f"{'Approved' if approve else 'Declined'}: {asked}"

    def _asked(self, trade: Executor) -> str | None:
        if awaits_approval(trade):
            return entry_question(trade)
        losses = (self.loss_at_stop(trade, approved=approved) for approved in (False, True))
        return follow_up_question(trade, trade.proposal, *losses) if trade.proposal else None

    def reset_drawdown(self, name: str) -> bool:
        return self._engine.guards.reset_drawdown(self.agent(name).definition.account())

    def confirm_settings(self, name: str, token: str) -> None:
        self._roster.confirm(name, token)
        self.refresh()

    def create_agent(self, name: str, template: str) -> Agent:
        if name.casefold() in map(str.casefold, self.agent_names()):
            raise UserError(f"An agent called {name} exists already. Choose another name.")
        create_agent(self.home, self._roster.defaults, name, template)
        return self.agent(name)

    def edit_agent(self, name: str, change: Callable[[str], str]) -> None:
        """Checks and saves the agent.md. What is not in force at once is in `problems` or `unconfirmed`."""
        edit_agent(self.home, self._roster.defaults, name, change)
        self.refresh()

    def set_setting(self, name: str, key: str, typed: str) -> None:
        if key in PLACE_KEYS and self.active_trades(name):
            # Saved now, it would take effect by itself whenever the last position ends.
            raise UserError(f"{key} cannot change while positions are open. Close them first.")
        self.edit_agent(name, lambda text: with_setting(text, key, typed))

    def set_channels(self, name: str, references: Sequence[str]) -> None:
        def change(text: str) -> str:
            text = with_setting(text, "channels", ", ".join(references) or "none")
            # Left with no channel, a follower would trade on its own judgement.
            return text if references else with_setting(text, "require_source", "true")

        self.edit_agent(name, change)

    def set_strategy(self, name: str, text: str, *, add: bool = False) -> None:
        self.refresh()
        kept = self.agent(name).definition.strategy if add else None
        self.edit_agent(name, lambda file: with_strategy(file, f"{kept}\n\n{text}" if kept else text))

    def replace_agent_file(self, name: str, text: str) -> None:
        if not FRONT_MATTER.match(text):
            # A stray line would be a valid file, and would put every setting back to its default.
            raise UserError("An agent.md begins with its settings, between two lines of ---.")
        self.edit_agent(name, lambda _: text)

    def add_lesson(self, name: str, text: str) -> None:
        self._workspace.learnings(name).add(text)

    def replace_lesson(self, name: str, old: str, new: str | None) -> None:
        self._workspace.learnings(name).replace(old, new)

    def add_rule(self, name: str, rule: str) -> None:
        if all(standing.text != rule for standing in self.standing_rules(name)):
            self._workspace.directives.add_rule(name, rule)

    def agent_with_budget(self, name: str) -> Agent:
        agent = self.agent(name)
        if not agent.within_budget():
            raise UserError(f"Today's model budget of {name} is spent. Raise daily_model_budget, or wait.")
        return agent

    async def rehearse(self, name: str, post: str | None = None, photos: Sequence[bytes] = ()) -> Rehearsal:
        """A tick that trades nothing: as things stand, or as if its channel had posted this."""
        agent = self.agent_with_budget(name)
        return await (dry_run(agent) if post is None else preview_post(agent, post, photos))

    def reruns(self, name: str, changes: Changes) -> Reruns:
        return Reruns(self._workspace, self._runtime.deciders, self.agent(name).definition, changes)

    def estimate_preview(self, trade: Executor, rule: str) -> Estimate:
        """The trade's own tick, then the newest, for half of the budget that is left: real ticks need it."""
        reruns = self.reruns(trade.agent, Changes(rule=rule))
        tick = self.tick(trade.tick_id) if trade.tick_id else None
        own = [tick.id] if tick and tick.state == "done" and tick.origin != "mcp" else []
        wanted = list(dict.fromkeys([*own, *reversed(reruns.last(_PREVIEW_TICKS))]))[:_PREVIEW_TICKS]
        first = reruns.estimate(wanted[:1])
        chosen, cost = wanted[:1], first.cost
        for tick_id in wanted[1:]:
            try:
                cost += reruns.estimate([tick_id]).cost
            except UserError:
                break
            if cost > first.budget_left / 2:
                break
            chosen.append(tick_id)
        return reruns.estimate(chosen)

    async def preview_rule(self, offer: Offer, progress: Progress) -> list[Replayed]:
        """Decides the offer's `ticks` again with its `rule`."""
        reruns, tick_ids = self.reruns(offer.agent, Changes(rule=offer.args["rule"])), offer.args["ticks"]
        done: list[Replayed] = []
        for tick_id in tick_ids:
            # After Stop, the owner expects the spending to end too.
            if self.tokens.withdrawn(offer) or len(Report(done).failed) >= _MOST_PREVIEW_FAILURES:
                break
            progress(f"Decision {len(done) + 1} of {len(tick_ids)}", len(done) / len(tick_ids))
            done.append(await reruns.replay(tick_id))
        return done

    async def verdict(
        self,
        subject: str,
        progress: Progress,
        *,
        days: int | None = None,
        setup: str | None = None,
        export: bytes | None = None,
    ) -> Verdict:
        # In a thread, since numpy and the replay take seconds to load.
        module = await asyncio.to_thread(importlib.import_module, "bot.service.history.in_desk")
        verdict: Verdict = await module.verdict_for(
            self._runtime, subject, progress, days=days, setup=setup, export=export
        )
        return verdict

    async def stored_verdict(self, verdict_id: str) -> Verdict:
        return await asyncio.to_thread(load_verdict, self.home, verdict_id)

    def create_follower(self, verdict: Verdict) -> Agent:
        """A paper agent that follows the verdict's channel in the better way, and is named after it."""
        settings = verdict.agent_settings or {}
        if not settings.get("channels"):
            raise UserError("This verdict names no channel to follow. /new creates an agent.")
        stem = "-".join(re.findall(r"[^\W_]+", verdict.subject.lower()))[:24].strip("-") or "follower"
        taken = {folder.name.casefold() for folder in self.home.agents.glob("*")}  # archived ones too
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(one for one in names if one.casefold() not in taken)
        create_from_settings(self.home, self._roster.defaults, name, settings)
        return self.agent(name)

    def bot_feed(self, bot: "Bot") -> "BotFeed":
        from feeds.bot_source import BotFeed  # aiogram is slow to load

        feed = BotFeed(bot, self._workspace.posts)
        self._runtime.add_feed(feed.follow)
        return feed
