"""Finds the channel behind a reference. It never joins one."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from telethon import errors, functions, types, utils

from feeds.account.link import Link, Unreadable
from feeds.account.remote import RemoteChannel
from feeds.channels import Channels
from feeds.errors import FeedError
from feeds.posts import marked_id

_DIALOG_PATIENCE_SECONDS = 60
# In units of `keep_seconds`, which is half a minute by default.
_LONGEST_NAME_PAUSE = 2880


@dataclass(frozen=True, slots=True)
class _Lookup:
    entity: Any
    at: float
    pause: float


class Directory:
    def __init__(self, link: Link, channels: Channels, keep_seconds: float) -> None:
        self._link = link
        self._channels = channels
        self._keep_seconds = keep_seconds
        self._joined: list[Any] = []
        self._joined_until = 0.0
        self._listing = asyncio.Lock()
        self._names: dict[str, _Lookup] = {}

    async def find(self, reference: str, *, sparing: bool = False) -> RemoteChannel:
        """`sparing` is for a caller that asks again and again: a name is looked up ever more rarely."""
        if pinned := self._channels.find(reference):
            entity = await self._by_id(pinned.id, pinned.username, sparing)
        elif reference.startswith("@"):
            entity = await self._by_name(reference[1:], sparing)
        elif reference.startswith("-"):
            entity = await self._by_id(int(reference), None, sparing)
        else:
            entity = await self._by_invite(reference.rpartition("+")[2])
        if not isinstance(entity, types.Channel):
            raise Unreadable(
                f"This account can read no channel at {reference}. "
                "Check the spelling, and join the channel in Telegram if it is private."
            )
        remote = RemoteChannel(self._link, entity)
        self._channels.save(remote.channel, reference)
        return remote

    async def joined(self) -> list[Any]:
        """The list is costly, so callers that come close together share one reading of it."""
        async with self._listing:
            if time.monotonic() >= self._joined_until:
                dialogs = self._link.client.iter_dialogs()
                joined = []
                while dialog := await self._link.attempt(
                    "dialogs", lambda: anext(dialogs, None), patience=_DIALOG_PATIENCE_SECONDS
                ):
                    if isinstance(dialog.entity, types.Channel):
                        joined.append(dialog.entity)
                self._joined, self._joined_until = joined, time.monotonic() + self._keep_seconds
            return self._joined

    async def _by_id(self, channel_id: int, username: str | None, sparing: bool) -> Any:
        def wanted(entity: Any) -> bool:
            return isinstance(entity, types.Channel) and marked_id(entity.id) == channel_id

        if wanted(entity := await self._remembered(channel_id)):
            return entity
        # The name may have passed to someone else, so it counts only if the id agrees.
        if username and wanted(entity := await self._by_name(username, sparing)):
            return entity
        return next(filter(wanted, await self.joined()), None)

    async def _remembered(self, channel_id: int) -> Any:
        try:
            peer = utils.get_input_channel(self._link.client.session.get_input_entity(channel_id))
        except (ValueError, TypeError):  # not in the session, or not a channel
            return None
        try:
            answer = await self._link.call(functions.channels.GetChannelsRequest([peer]))
            return next(iter(answer.chats), None)
        except Unreadable:  # what the session holds may date from another account's login
            return None

    async def _by_name(self, username: str, sparing: bool) -> Any:
        """Telegram rations these by the day, and too many would bar the right names too."""
        last = self._names.get(username)
        if sparing and last and time.monotonic() < last.at + last.pause:
            return last.entity
        entity = await self._resolve(username)
        pause = 2 * last.pause if last else self._keep_seconds
        longest = _LONGEST_NAME_PAUSE * self._keep_seconds
        self._names[username] = _Lookup(entity, time.monotonic(), min(pause, longest))
        return entity

    async def _resolve(self, username: str) -> Any:
        answer = await self._look_up(functions.contacts.ResolveUsernameRequest(username))
        if answer is None or not isinstance(answer.peer, types.PeerChannel):
            return None
        return next((chat for chat in answer.chats if chat.id == answer.peer.channel_id), None)

    async def _by_invite(self, invite: str) -> Any:
        answer = await self._look_up(functions.messages.CheckChatInviteRequest(invite))
        return answer.chat if isinstance(answer, types.ChatInviteAlready) else None

    async def _look_up(self, request: Any) -> Any:
        """None when Telegram knows no such name or link."""
        try:
            return await self._link.call(request)
        except FeedError as error:
            if isinstance(error.__cause__, errors.BadRequestError | errors.InviteHashExpiredError):
                return None
            raise
