"""One agent of the running desk, for Python programs."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from bot.bridge.client import call
from bot.locations import find_home
from engine.home import Home

Number = Decimal | float | str


@dataclass(frozen=True, slots=True)
class AgentClient:
    name: str
    home: Home

    async def inject_directive(self, text: str) -> int:
        """Returns the directive's number, once it is stored."""
        number: int = (await self.call("directive", text=text))["id"]
        return number

    async def open(self, text: str, *, cost: Number | None = None, confirmed: bool = False) -> Any:
        """Your own call. Until it is `confirmed`, this raises `Unconfirmed`, whose message is the plan."""
        return await self.call("open", text=text, cost=_typed(cost), confirmed=confirmed)

    async def close(self, trade_id: str, *, percent: Number | None = None) -> Any:
        return await self._ask("close", trade_id=trade_id, percent=_typed(percent))

    async def move(
        self,
        trade_id: str,
        *,
        stop: Number | None = None,
        targets: Sequence[Number] = (),
        entries: Sequence[Number] = (),
        cancel_entries: bool = False,
        confirmed: bool = False,
    ) -> Any:
        """`stop` is a price or "entry". More risk raises `Unconfirmed` until it is `confirmed`."""
        levels = {"stop": _typed(stop), "targets": _listed(targets), "entries": _listed(entries)}
        return await self._ask(
            "move", trade_id=trade_id, cancel_entries=cancel_entries, confirmed=confirmed, **levels
        )

    async def balance(self) -> Any:
        return await self._ask("balance")

    async def set_limit(self, limit: str, value: Number, *, confirmed: bool = False) -> Any:
        """`max_daily_loss` or `max_open_risk`, for the whole desk."""
        return await self._ask("set_limit", limit=limit, value=_typed(value), confirmed=confirmed)

    async def waiting(self) -> Any:
        """What waits for Approve on the whole desk, by trade."""
        return await self._ask("waiting")

    async def approve(self, trade_id: str, *, confirmed: bool = False, seen: str | None = None) -> Any:
        """An entry or a follow-up. With the `seen` of `Unconfirmed`, it approves only what that showed."""
        return await self._ask("answer", trade_id=trade_id, approve=True, confirmed=confirmed, seen=seen)

    async def decline(self, trade_id: str) -> Any:
        return await self._ask("answer", trade_id=trade_id, approve=False)

    async def profit(self) -> Any:
        return await self._ask("profit")

    async def coins(self) -> Any:
        return await self.call("coins")

    async def add_coin(self, coin: str, *, confirmed: bool = False) -> None:
        await self.call("add_coin", coin=coin, confirmed=confirmed)

    async def exclude_coin(self, coin: str) -> None:
        await self.call("exclude_coin", coin=coin)

    async def rename(self, new: str) -> "AgentClient":
        await self.call("rename", new=new)
        return AgentClient(new, self.home)

    async def copy(self, new: str) -> "AgentClient":
        await self.call("copy", new=new)
        return AgentClient(new, self.home)

    async def promote(self, new: str) -> "AgentClient":
        """A live copy, which is stopped."""
        await self.call("promote", new=new)
        return AgentClient(new, self.home)

    async def archive(self) -> None:
        await self.call("archive")

    async def restore(self, name: str | None = None) -> "AgentClient":
        """This agent, or another, since `connect` does not reach one that is archived."""
        await self._ask("restore", name=name or self.name)
        return AgentClient(name or self.name, self.home)

    async def _ask(self, method: str, **params: Any) -> Any:
        return await asyncio.to_thread(call, self.home, method, **params)

    async def call(self, method: str, *, wait_seconds: float = 120, **params: object) -> Any:
        return await asyncio.to_thread(
            lambda: call(self.home, method, name=self.name, wait_seconds=wait_seconds, **params)
        )


def _typed(number: Number | None) -> str | None:
    return None if number is None else str(number)


def _listed(numbers: Sequence[Number]) -> str | None:
    return (numbers if isinstance(numbers, str) else "; ".join(map(str, numbers))) or None


@asynccontextmanager
async def connect_to_agent(name: str, home: str | Path | None) -> AsyncIterator[AgentClient]:
    client = AgentClient(name, Home(Path(home).expanduser()) if home else find_home())
    await client.call("agent")
    yield client
