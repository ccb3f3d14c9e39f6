"""Who wrote each message of one chat, and who speaks for it if it is a group."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from telethon import errors, functions, types, utils

from feeds.account.link import Link, Unreadable
from feeds.account.messages import Raw, username_of
from feeds.errors import FeedError
from feeds.posts import Author, marked_id

log = logging.getLogger(__name__)
_MOST_ADMINS = 200
_MOST_NAMES = 20_000
# How many times its usual life a list of admins serves while no newer one can be had.
_GRACE = 20


class Speakers:
    def __init__(self, link: Link, peer: Any) -> None:
        self._link = link
        self._peer = peer
        self._own_id = marked_id(peer.channel_id)
        self._admins: set[int] = set()
        self._bots: set[int] = set()
        self._listed_at: float | None = None
        self._names: dict[int, tuple[str | None, str]] = {}

    async def refresh(self, life_seconds: float) -> None:
        """Raises unless the admins are known, since a message that is judged wrongly is not read again."""
        age = None if self._listed_at is None else time.monotonic() - self._listed_at
        if age is not None and age < life_seconds:
            return
        try:
            await self._list_admins()
        except FeedError as error:
            if isinstance(error.__cause__, errors.ChatAdminRequiredError):
                raise Unreadable("Telegram does not tell this account who the group's admins are.") from error
            if age is None or age > _GRACE * life_seconds:
                raise
            log.warning("The admins of %s are not read afresh: %s", self._own_id, error)

    def learn(self, entities: Iterable[Any]) -> None:
        """From the users and chats that come with messages."""
        if len(self._names) > _MOST_NAMES:
            self._names = dict(list(self._names.items())[-_MOST_NAMES // 2 :])
        for entity in entities:
            if isinstance(entity, types.User | types.Channel):
                peer_id, username = utils.get_peer_id(entity), username_of(entity)
                self._names.pop(peer_id, None)
                self._names[peer_id] = username and username.lower(), utils.get_display_name(entity)

    def knows(self, raw: Raw) -> bool:
        return raw.from_id is None or utils.get_peer_id(raw.from_id) in self._names

    def author(self, raw: Raw) -> Author:
        """The sender, never whom a forward quotes. An admin who stays anonymous sends as the group."""
        sender = utils.get_peer_id(raw.from_id) if raw.from_id else self._own_id
        username, name = self._names.get(sender, (None, ""))
        is_admin = sender == self._own_id or sender in self._admins
        return Author(sender, username, raw.post_author or name, is_admin and not self._echoes(raw, sender))

    def _echoes(self, raw: Raw, sender: int) -> bool:
        """A moderating bot greets and warns members by their names, which they choose themselves."""
        mentions = any(isinstance(one, types.MessageEntityMentionName) for one in raw.entities or ())
        return sender in self._bots and bool(mentions or raw.guestchat_via_from)

    async def _list_admins(self) -> None:
        peer, wanted = utils.get_input_channel(self._peer), types.ChannelParticipantsAdmins()
        listed = await self._link.call(
            functions.channels.GetParticipantsRequest(peer, wanted, offset=0, limit=_MOST_ADMINS, hash=0)
        )
        full = (await self._link.call(functions.channels.GetFullChannelRequest(peer))).full_chat
        # Not `users`, which also holds whoever once promoted them.
        kinds = types.ChannelParticipantAdmin | types.ChannelParticipantCreator
        self._admins = {one.user_id for one in listed.participants if isinstance(one, kinds)}
        self._admins |= {marked_id(full.linked_chat_id)} if full.linked_chat_id else set()
        self._bots = {user.id for user in listed.users if getattr(user, "bot", False)}
        self._listed_at = time.monotonic()
