"""Keeps one card a trade in each admin's chat."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from bot.service.chat.notices import NoticeCursor
from bot.service.chat.outbox import ABOUT_CARD, CARD, Outbox
from bot.service.desk import Service
from bot.service.values import Event, Executor
from bot.telegram.notices.kinds import Notice
from bot.telegram.screens import Screen, paragraphs
from bot.telegram.trade_cards import signature, title, trade_buttons, trade_card

log = logging.getLogger(__name__)
TRAILING_EDIT_GAP = timedelta(seconds=20)


class Cards:
    def __init__(self, desk: Service, outbox: Outbox) -> None:
        self._desk = desk
        self._outbox = outbox
        self._cursor = desk.store(NoticeCursor)
        self._shown: dict[str, tuple[datetime, Screen]] = {}  # of active trades
        self._uncommitted: dict[str, tuple[datetime, Screen]] = {}

    def are_due(self) -> bool:
        return not all(map(self._is_recent, self._cursor.stale_cards))

    def show(self, written: Sequence[tuple[Event, Notice]]) -> list[Notice]:
        """Queues the cards that these notices change, with their replies. Returns the other notices."""
        moves: dict[str, list[Notice]] = defaultdict(list)
        trailed = dict.fromkeys(self._cursor.stale_cards)
        for event, notice in written:
            if not notice.card:
                continue
            if event.kind == "stop_moved" and self._desk.trade(notice.card).terms.trailing_stop_pct:
                trailed[notice.card] = None
            else:
                moves[notice.card].append(notice)
        stale = [one for one in trailed if one not in moves and self._is_recent(one)]
        self._cursor.leave_stale(stale)
        self._uncommitted = {}
        for trade_id in dict.fromkeys([*moves, *(one for one in trailed if one not in stale)]):
            self._show(self._desk.trade(trade_id), [one for one in moves[trade_id] if one.kind != "skips"])
        return [notice for _, notice in written if not notice.card or notice.kind == "skips"]

    def committed(self) -> None:
        active = {trade.id for trade in self._desk.active_trades()}
        self._shown = {key: one for key, one in (self._shown | self._uncommitted).items() if key in active}

    def _is_recent(self, trade_id: str) -> bool:
        shown = self._shown.get(trade_id)
        return shown is not None and abs(self._desk.clock.now() - shown[0]) < TRAILING_EDIT_GAP

    def _show(self, trade: Executor, notices: Sequence[Notice]) -> None:
        """A chat's first card tells all, as loudly as the loudest notice. An edit makes no sound."""
        card, before = self._card(trade), self._shown.get(trade.id)
        self._uncommitted[trade.id] = self._desk.clock.now(), card
        wanted = [one for one in notices if self._desk.loudness(one.kind) != "off"]
        loud = [one for one in wanted if one.text and self._desk.loudness(one.kind) == "on"]
        for admin in self._desk.settings.telegram_admin_ids:
            if not self._outbox.has_card(admin, trade.id):
                if wanted:
                    self._put(admin, card, CARD + trade.id, silent=not loud)
                continue
            if before is None or before[1] != card:
                self._put(admin, card, CARD + trade.id, silent=True)
            for notice in (one for one in wanted if one.text):
                self._put(admin, notice, ABOUT_CARD + trade.id, silent=notice not in loud)

    def _put(self, admin: int, message: Screen | Notice, key: str, *, silent: bool) -> None:
        self._outbox.put(admin, message.text, buttons=message.buttons, silent=silent, key=key, heading=True)

    def _card(self, trade: Executor) -> Screen:
        try:
            return trade_card(self._desk, trade, priced=False)
        except sqlite3.OperationalError:
            raise
        except Exception:
            # One card that cannot be worded must not hold back every notice.
            log.exception("The card of %s could not be written", trade.id)
            heading = f"⚠️ {title(trade)}: {trade.status}"
            text = paragraphs(heading, "The details could not be shown. See /status.", signature(trade))
            return Screen(text, trade_buttons(trade))
