"""Turns new events into notices."""

import asyncio
import logging
import sqlite3
from dataclasses import replace
from datetime import timedelta

from bot.service.chat.notices import NoticeCursor
from bot.service.chat.outbox import Outbox
from bot.service.desk import Service
from bot.service.values import Event
from bot.telegram.notices import desk as desk_notices
from bot.telegram.notices import digest, skips, trades
from bot.telegram.notices.cards import Cards
from bot.telegram.notices.kinds import Notice
from bot.telegram.screens import paragraphs
from bot.telegram.transport.retrying import until_stored
from engine.clock import minute_text
from engine.clock.waiting import set_within

log = logging.getLogger(__name__)
WRITERS = {**trades.writers, **desk_notices.writers, **skips.writers, **digest.writers}
_MOST_FIXES = 8
_DATED_AFTER = timedelta(minutes=2)


class Notifier:
    def __init__(self, desk: Service, outbox: Outbox, look_seconds: float) -> None:
        self._desk = desk
        self._cursor = desk.store(NoticeCursor)
        self._outbox = outbox
        self._cards = Cards(desk, outbox)
        self._look_seconds = look_seconds
        self._news = asyncio.Event()

    async def run(self) -> None:
        """Until cancelled. With no admin to tell, the events wait for one."""
        self._desk.subscribe(self._on_event)
        while self._desk.settings.telegram_admin_ids:
            self._news.clear()
            await until_stored(self.catch_up, self._look_seconds)
            await set_within(self._news, self._look_seconds)

    async def catch_up(self) -> None:
        self._pass_over_history()
        while (events := self._cursor.untold()) or self._cards.are_due():
            with self._cursor.telling_up_to(events[-1].seq if events else None):
                written = [(event, notice) for event in events if (notice := self._written(event))]
                for notice in _with_skips_joined(self._cards.show(written)):
                    self._put(notice)
            self._cards.committed()
            await asyncio.sleep(0)

    def _pass_over_history(self) -> None:
        """A desk that has run without the bot has a long past, and today's fills must not queue behind it."""
        if last := self._cursor.end_of_history(WRITERS):
            text = paragraphs(
                "This desk has run without the bot",
                "The notices of that time are not sent. /status and /trades show where it stands.",
            )
            with self._cursor.telling_up_to(last):
                self._put(Notice("failures", text))

    def _on_event(self, event: Event) -> None:
        if event.kind in WRITERS:
            self._news.set()

    def _written(self, event: Event) -> Notice | None:
        if event.kind not in WRITERS:
            return None
        try:
            notice = WRITERS[event.kind](self._desk, event)
        except sqlite3.OperationalError:
            raise
        except Exception:
            # One notice that cannot be worded must not hold back the rest, nor go untold.
            log.exception("The notice of event %s could not be written", event.seq)
            what = filter(None, ("⚠️", event.agent, event.kind.replace("_", " "), event.data.get("trade_id")))
            text = paragraphs(" ".join(what), "The details could not be shown. See /status.")
            notice = Notice("failures", text)
        if notice and notice.text and self._desk.clock.now() - event.at > _DATED_AFTER:
            return replace(notice, text=paragraphs(notice.text, f"This was at {minute_text(event.at)}."))
        return notice

    def _put(self, notice: Notice) -> None:
        level = self._desk.loudness(notice.kind)
        for admin in self._desk.settings.telegram_admin_ids if level != "off" else ():
            self._outbox.put(
                admin,
                notice.text,
                buttons=notice.buttons,
                silent=level == "silent",
                key=notice.kind,
                heading=True,
            )


def _with_skips_joined(notices: list[Notice]) -> list[Notice]:
    """One list, last, since a chat takes a message a second and a fill must not queue behind chatter."""
    skipped = [notice for notice in notices if notice.kind == "skips"]
    fixes = list(dict.fromkeys(tuple(row) for notice in skipped for row in notice.buttons))[:_MOST_FIXES]
    others = [notice for notice in notices if notice.kind != "skips"]
    return (
        [*others, Notice("skips", paragraphs(*(one.text for one in skipped)), fixes)] if skipped else others
    )
