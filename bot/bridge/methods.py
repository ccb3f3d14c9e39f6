"""What the bridge offers. Each method is a route, and its parameters are the JSON body."""

import base64
from dataclasses import replace
from datetime import datetime
from typing import Any

from bot.service.desk import Service
from bot.service.hands.balance import Balance, LimitName
from bot.service.hands.housekeeping import Coins
from bot.service.hands.trades import Move, Opening
from bot.service.record.moment import Live
from bot.service.record.reruns import Choice, LocalReruns
from bot.service.values import ADMINS, Changes, Estimate, Executor, Picture, Replayed, media_type, typed_price


class Methods:
    def __init__(self, desk: Service) -> None:
        self._desk = desk

    async def status(self) -> dict[str, Any]:
        return await self._desk.status()

    async def agents(self) -> list[dict[str, Any]]:
        return self._desk.agents()

    async def agent(self, name: str) -> dict[str, Any]:
        self._desk.agent(name)
        return next(summary for summary in self._desk.agents() if summary["name"] == name)

    async def start(self, name: str, new_session: bool = False, confirmed: bool = False) -> dict[str, Any]:
        await self._desk.start(name, new_session=new_session, confirmed=confirmed)
        return await self.agent(name)

    async def pause(self, name: str) -> dict[str, Any]:
        self._desk.pause(name)
        return await self.agent(name)

    async def stop(self, name: str) -> dict[str, Any]:
        self._desk.stop(name)
        return await self.agent(name)

    async def directive(self, name: str, text: str) -> dict[str, Any]:
        return {"id": self._desk.inject_directive(name, text).id, "state": self._desk.agent(name).state}

    async def open(
        self, name: str, text: str, cost: str | None = None, confirmed: bool = False, seen: str | None = None
    ) -> dict[str, Any]:
        return _told(*await self._desk.hands.open(Opening(name, text, cost), confirmed=confirmed, seen=seen))

    async def close(self, trade_id: str, percent: str | None = None) -> dict[str, Any]:
        return _told(*await self._desk.hands.close(trade_id, percent))

    async def move(
        self,
        trade_id: str,
        stop: str | None = None,
        targets: str | None = None,
        entries: str | None = None,
        cancel_entries: bool = False,
        confirmed: bool = False,
        seen: str | None = None,
    ) -> dict[str, Any]:
        move = Move(trade_id, stop, targets, entries, cancel_entries=cancel_entries)
        return _told(*await self._desk.hands.move(move, confirmed=confirmed, seen=seen))

    async def balance(self) -> Balance:
        return await self._desk.balance()

    async def set_limit(
        self, limit: LimitName, value: str, confirmed: bool = False, seen: str | None = None
    ) -> object:
        return self._desk.set_limit(limit, value, confirmed=confirmed, seen=seen)

    async def waiting(self) -> dict[str, str]:
        return self._desk.waiting_for_owner()

    async def answer(
        self, trade_id: str, approve: bool, confirmed: bool = False, seen: str | None = None
    ) -> dict[str, Any]:
        return _told(*self._desk.answer(trade_id, approve=approve, confirmed=confirmed, seen=seen))

    async def profit(self) -> dict[str, Any]:
        return await self._desk.profit_report()

    async def coins(self, name: str) -> Coins:
        return self._desk.housekeeping.coins(name)

    async def add_coin(self, name: str, coin: str, confirmed: bool = False) -> str:
        return self._desk.housekeeping.add_coin(name, coin, confirmed=confirmed)

    async def exclude_coin(self, name: str, coin: str) -> str:
        return self._desk.housekeeping.exclude_coin(name, coin)

    async def rename(self, name: str, new: str) -> str:
        return self._desk.housekeeping.rename(name, new)

    async def copy(self, name: str, new: str) -> str:
        return self._desk.housekeeping.copy(name, new)

    async def promote(self, name: str, new: str) -> str:
        return self._desk.housekeeping.promote(name, new)

    async def archive(self, name: str) -> str:
        return self._desk.housekeeping.archive(name)

    async def archived(self) -> list[str]:
        return self._desk.housekeeping.archived()

    async def restore(self, name: str) -> str:
        return self._desk.housekeeping.restore(name)

    async def write_off(self, trade_id: str, price: str | None = None) -> dict[str, Any]:
        return self._desk.write_off(trade_id, typed_price(price) if price else None).as_trade()

    async def health(self) -> dict[str, Any]:
        return {
            "prices": self._desk.price_health(),
            "feeds": {name: self._desk.feed_health(name) for name in self._desk.followed_channels()},
            **{name: {"problem": problem()} for name, problem in self._desk.connections.items()},
        }

    async def live(self) -> Live:
        return self._desk.live()

    async def briefing(self, name: str) -> dict[str, Any]:
        return self._desk.briefing(name)

    async def call_tool(self, name: str, tool: str, args: Any) -> dict[str, Any]:
        result = await self._desk.call_tool(name, tool, args)
        return {
            "is_error": result.is_error,
            "content": [self._block(part) for part in result.document.parts()],
        }

    async def rerun_estimate(self, name: str, changes: Changes, choice: Choice) -> Estimate:
        return await LocalReruns(self._desk.reruns(name, changes)).estimate(choice)

    async def rerun_tick(self, name: str, changes: Changes, tick_id: int) -> Replayed:
        return await LocalReruns(self._desk.reruns(name, changes)).replay(tick_id)

    async def history(
        self,
        reference: str,
        since: datetime | None,
        limit: int,
        photos: bool,
        authors: tuple[str, ...] = (ADMINS,),
        topic: int | None = None,
    ) -> dict[str, Any]:
        """The running desk holds the Telegram login, so other processes read history through it."""
        channel, messages = await self._desk.account().history(
            reference, since=since, limit=limit, photos=photos, authors=authors, topic=topic
        )
        pictures = {message.number: _encoded(message.photo) for message in messages if message.photo}
        return {
            "channel": channel,
            "messages": [replace(one, photo=None) for one in messages],
            "photos": pictures,
        }

    def _block(self, part: str | Picture) -> dict[str, str]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        content = self._desk.picture(part.id)
        return {"type": "image", "data": _encoded(content), "mime_type": media_type(content)}


def _told(trade: Executor, text: str) -> dict[str, Any]:
    return trade.as_trade() | {"text": text}


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
