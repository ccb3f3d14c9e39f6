"""An agent's coins, and its name, copies and archive. Each command returns what it did, in words."""

import shutil
from dataclasses import dataclass

from bot.service.confirm_tokens import ConfirmationNeeded
from bot.service.hands.renaming import rename
from bot.service.hands.twins import note_twins
from bot.service.queries import Queries
from bot.service.runtime import Runtime
from engine.errors import UserError
from engine.files import write_atomically
from engine.symbols import normalise, resolve, same_coin, split
from engine.trading.terms import Mode
from sessions.agents.config import Definition, typed_list
from sessions.agents.edits import edit_agent, with_setting
from sessions.agents.file import check_name, parse_agent, read_agent_text
from sessions.templates import ARCHIVED_FILE


@dataclass(frozen=True, slots=True)
class Coins:
    traded: list[str] | None  # None is all that its market lists
    excluded: list[str]


class Housekeeping:
    def __init__(self, runtime: Runtime, queries: Queries) -> None:
        self._runtime, self._queries = runtime, queries
        self._db, self._home, self._roster = runtime.db, runtime.home, runtime.roster

    def coins(self, name: str) -> Coins:
        account = self._queries.agent(name).definition.account()
        traded = [_coin(one) for one in account.symbols if not account.excludes(one)]
        excluded = [_coin(one) for one in account.excluded]
        return Coins(None if account.all_symbols and not account.symbols else traded, excluded)

    def preview_coin(self, name: str, typed: str) -> str:
        definition, symbol = self._settled(name), _one_symbol(typed)
        self._with_coin(definition, symbol)
        money = " with real money" if definition.config.mode == "live" else ""
        return f"Let {name} trade {_coin(symbol)}{money}?"

    def add_coin(self, name: str, typed: str, *, confirmed: bool = False) -> str:
        definition, symbol = self._settled(name), _one_symbol(typed)
        changes = self._with_coin(definition, symbol)
        if definition.config.mode == "live" and not confirmed:
            raise ConfirmationNeeded(self.preview_coin(name, typed))
        self._set_lists(name, changes)
        waiting = self._roster.unconfirmed.get(name)
        # The file may have been edited by hand in the same moment, and that was not confirmed.
        if waiting and waiting.definition.config == definition.with_settings(**changes).config:
            self._roster.confirm(name, waiting.token)
            self._runtime.refresh()
        return f"{name} may now trade {_coin(symbol)}."

    def exclude_coin(self, name: str, typed: str) -> str:
        self._runtime.refresh()
        waiting, symbol = self._roster.unconfirmed.get(name), _one_symbol(typed)
        excluded = (
            waiting.definition if waiting else self._roster.get(name).definition
        ).config.exclude_symbols
        if any(same_coin(symbol, one) for one in excluded):
            raise UserError(f"{name} excludes {_coin(symbol)} already.")
        self._set_lists(name, {"exclude_symbols": (*excluded, symbol)})
        if (waiting := self._roster.unconfirmed.get(name)) and "exclude_symbols" in waiting.changes:
            return f"{_coin(symbol)} is not excluded yet: an earlier change to that list waits for Confirm."
        held = self._queries.active_trades(name)
        stays = "".join(
            f" {one.id} stays until it ends or you close it." for one in held if same_coin(one.symbol, symbol)
        )
        return f"{name} takes no new {_coin(symbol)} trade.{stays}"

    def copy(self, name: str, new: str) -> str:
        self._copy(name, new, "paper")
        return f"{new} is a paper copy of {name}. It waits until you start it."

    def promote(self, name: str, new: str) -> str:
        if (mode := self._settled(name).config.mode) != "paper":
            raise UserError(f"{name} is {mode} already. Only a paper agent is promoted.")
        self._copy(name, new, "live")
        return f"{new} is a live copy of {name}. It trades nothing until you start it and confirm."

    def rename(self, name: str, new: str) -> str:
        """It keeps its state, its history, its loss limits and the posts that it has traded."""
        self._settled(name)
        self.refuse_if_holding(name, "renamed")
        self._refuse_taken(new)
        if self._runtime.workspace.ticks.unfinished(name):
            raise UserError(f"{name} is in the middle of a decision. Try again in a moment.")
        rename(self._runtime.engine.ledger, self._home, name, new)
        self._roster.forget(name)
        self._runtime.refresh()
        return f"{name} is now called {new}."

    def archive(self, name: str) -> str:
        """Only its agent.md is set aside, so its journals, lessons and limits are there when it returns."""
        self._runtime.refresh()
        if name not in self._roster.names():
            self._roster.get(name)
        self.refuse_if_holding(name, "archived")
        if agent := self._roster.agents.get(name):
            agent.stop()
        if (path := self._home.agent_file(name)).exists():
            path.replace(path.with_name(ARCHIVED_FILE))
        self._db.record("agent_archived", name)
        self._runtime.refresh()
        return f"{name} is archived."

    def archived(self) -> list[str]:
        found = {path.parent.name for path in self._home.agents.glob(f"*/{ARCHIVED_FILE}")}
        return sorted(found - set(self._home.agent_names()))

    def restore(self, name: str) -> str:
        if name not in (archived := self.archived()):
            raise UserError(
                f"{name[:60]!r} is not in the archive, which holds: {', '.join(archived) or 'none'}."
            )
        path = self._home.agent_file(name)
        path.with_name(ARCHIVED_FILE).replace(path)
        self._db.record("agent_restored", name)
        self._runtime.refresh()
        return f"{name} is back. It waits until you start it."

    def refuse_if_holding(self, name: str, done: str) -> None:
        if held := self._queries.active_trades(name):
            trades = ", ".join(f"{one.symbol} ({one.id})" for one in held)
            raise UserError(f"{name} cannot be {done} while it holds {trades}. Close that first.")

    def _settled(self, name: str) -> Definition:
        """Its file says what is in force, so that nothing unconfirmed comes along."""
        self._runtime.refresh()
        definition = self._roster.get(name).definition
        if problem := self._roster.problems.get(name):
            raise UserError(problem)
        if name in self._roster.unconfirmed:
            raise UserError(f"Changes to {name} wait for your Confirm. Confirm them or take them back first.")
        return definition

    def _with_coin(self, definition: Definition, symbol: str) -> dict[str, tuple[str, ...]]:
        name, config, account, coin = definition.name, definition.config, definition.account(), _coin(symbol)
        listed = self._runtime.engine.prices(account).listed()
        if listed is not None and not resolve(symbol, listed):
            market = f"{self._queries.exchange_title(name)} {config.market}"
            raise UserError(f"{market} does not list {coin}, so {name} could not trade it.")
        if definition.defaults.is_whitelist_set and not definition.defaults.allows(symbol):
            raise UserError(f"{coin} is not in the CC_SYMBOL_LIST that you set, which binds every agent.")
        changes = {}
        if (kept := tuple(one for one in config.exclude_symbols if not same_coin(one, symbol))) != (
            config.exclude_symbols
        ):
            changes["exclude_symbols"] = kept
        if not account.all_symbols and not any(same_coin(one, symbol) for one in account.symbols):
            changes["extra_symbols"] = (*config.extra_symbols, symbol)
        if not changes:
            raise UserError(f"{name} may trade {coin} already.")
        return changes

    def _set_lists(self, name: str, lists: dict[str, tuple[str, ...]]) -> None:
        def change(text: str) -> str:
            for key, symbols in lists.items():
                text = with_setting(text, key, ", ".join(symbols) or "none")
            return text

        edit_agent(self._home, self._roster.defaults, name, change)
        self._runtime.refresh()

    def _refuse_taken(self, name: str) -> None:
        """Also by an agent that is gone, whose trades and losses the new one would inherit."""
        recorded = (row["id"] for row in self._db.rows("SELECT id FROM agents"))
        taken = {*recorded, *(path.name for path in self._home.agents.iterdir())}
        if check_name(name).casefold() in map(str.casefold, taken):
            raise UserError(f"An agent is called {name} already, or was once. Choose another name.")

    def _copy(self, name: str, new: str, mode: Mode) -> None:
        was = self._settled(name).config.mode
        self._refuse_taken(new)
        source, target = self._home.agent_file(name), self._home.agent_file(new)
        text = with_setting(read_agent_text(source), "mode", mode)
        parse_agent(text, new, self._roster.defaults)
        target.parent.mkdir()
        if (routines := source.with_name("routines")).is_dir():
            shutil.copytree(routines, target.with_name("routines"))
        if (lessons := source.with_name("learnings.md")).exists():
            shutil.copy(lessons, target.parent)
        with self._db.transaction():
            self._db.record("agent_copied", new, source=name, mode=mode)
            for rule in self._queries.standing_rules(name):
                self._runtime.workspace.directives.add_rule(new, rule.text)
            if {was, mode} == {"paper", "live"}:
                note_twins(self._db, *((new, name) if mode == "live" else (name, new)))
        write_atomically(target, text, durable=True)  # last, so that a kill leaves no agent without its rules
        self._runtime.refresh()


def _one_symbol(typed: str) -> str:
    words = typed_list(typed)
    if len(words) != 1 or not (symbol := normalise(words[0])).isalnum() or len(symbol) > 24:
        raise UserError(f"{typed[:40]!r} is not one coin. Write its ticker, such as PEPE.")
    return symbol


def _coin(symbol: str) -> str:
    return split(symbol)[0]
