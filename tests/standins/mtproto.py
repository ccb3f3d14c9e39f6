"""Telegram as a user account sees it, behind the real Telethon client.

In one process, `telegram.attach(client)`. For a subprocess, see mtproto_launcher.py: the content
stays in the test's process, whose event loop must keep running, so it outlives a kill.
Requests are named without their ending, as "GetHistory", "GetMessages" or "GetFile".
"""

import asyncio
import math
import os
import socket
import time
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from telethon import types

from tests.standins.mtproto_account import FakeAccount, Refusal
from tests.standins.mtproto_channel import FakeChannel, picture
from tests.standins.mtproto_group import FakeGroup
from tests.standins.mtproto_wire import PORT_VARIABLE, PUSH, read_frames, replace_sender, write_frame

__all__ = ["FakeChannel", "FakeTelegram", "picture"]


@dataclass
class _Fault:
    name: str | None
    channel: FakeChannel | None
    refusal: Refusal | None  # None: no answer at all
    times: float


class FakeTelegram:
    def __init__(self, *, logged_in=True, now=lambda: datetime.now(UTC)):
        self.account = FakeAccount(logged_in)
        self.now = now
        self.channels = {}
        self.files = {}
        self.requests = []
        self.page_size = 100
        # Telegram gives about 10 pages of history in 30 s. Tests poll faster, so each sets its own window.
        self.history_window_seconds = 0
        self.flood_waits = 0
        self._history_times = deque(maxlen=10)
        self.refused_connections = 0
        self._faults = []
        self._flooded_until = {}
        self._lines = {}  # writer: auth key
        self._dead_keys = set()
        self._online = True
        self._tasks = set()
        self._server = None

    def add_channel(
        self, username=None, *, title="Signals", invite=None, joined=True, protected=False, bare_id=None
    ):
        bare_id = bare_id or 1_500_000_001 + len(self.channels)
        self.channels[bare_id] = FakeChannel(self, bare_id, title, username, invite, joined, protected)
        return self.channels[bare_id]

    def add_group(self, username=None, *, title="Club", forum=False):
        bare_id = 1_500_000_001 + len(self.channels)
        self.channels[bare_id] = FakeGroup(self, bare_id, title, username, None, True, False, forum=forum)
        return self.channels[bare_id]

    def attach(self, client):
        replace_sender(client, self._open_line)
        return client

    async def serve(self):
        """Listens on loopback, and returns the environment variables for the launcher."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
        return {
            PORT_VARIABLE: str(self._server.sockets[0].getsockname()[1]),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "CC_TELEGRAM_API_ID": str(self.account.api_id),
            "CC_TELEGRAM_API_HASH": self.account.api_hash,
        }

    async def close(self):
        if self._server:
            self._server.close()
        self.go_down()
        await asyncio.gather(*self._tasks)

    def asked(self, name, channel=None):
        """The requests of this name so far."""
        return [request for request in self.requests if _matches(request, name, channel)]

    def refuse(self, name, message="RPC_REFUSED", *, code=400, channel=None, times=math.inf):
        self._faults.append(_Fault(name, channel, Refusal(code, message), times))

    def hang(self, name=None, *, channel=None, times=math.inf):
        self._faults.append(_Fault(name, channel, None, times))

    def flood(self, name, seconds):
        self._flooded_until[name] = time.monotonic() + seconds

    def go_down(self):
        self._online = False
        for writer in self._lines:
            writer.close()

    def recover(self):
        """Ends an outage, and every refusal and hang."""
        self._online = True
        self._faults.clear()

    def revoke(self, *, duplicated=False):
        """Ends the login. A duplicated key cannot even log in again."""
        self.account.logged_in = False
        if duplicated:
            self._dead_keys.update(self._lines.values())

    def scan_qr(self):
        self.account.scanned = True
        self.push(types.UpdateShort(types.UpdateLoginToken(), self.now()))

    def push(self, updates):
        if self.account.logged_in or isinstance(updates, types.UpdateShort):
            for writer in self._lines:
                write_frame(writer, PUSH, updates)

    async def _open_line(self):
        if not self._online:
            self.refused_connections += 1
            raise ConnectionError("Connection to Telegram failed")
        near, far = socket.socketpair()
        self._accept(*await asyncio.open_connection(sock=far))
        return await asyncio.open_connection(sock=near)

    def _accept(self, reader, writer):
        self._lines[writer] = None
        if not self._online:
            writer.close()
        self._tasks.add(asyncio.create_task(self._talk(reader, writer)))

    async def _talk(self, reader, writer):
        try:
            async for number, request in read_frames(reader):
                if number == PUSH:
                    self._lines[writer] = request.chat_id
                    continue
                try:
                    answer = self._answer(request, self._lines[writer])
                except Refusal as refusal:
                    answer = refusal.answer
                if answer is not None:
                    write_frame(writer, number, answer)
        finally:
            del self._lines[writer]
            writer.close()

    def _answer(self, request, key):
        while hasattr(request, "query"):
            request = request.query
        self.requests.append(request)
        name = _name(request)
        for fault in self._faults:
            if fault.times > 0 and _matches(request, fault.name, fault.channel):
                fault.times -= 1
                return fault.refusal and fault.refusal.answer
        if key in self._dead_keys:
            raise Refusal(406, "AUTH_KEY_DUPLICATED")
        if (wait := self._flooded_until.get(name, 0) - time.monotonic()) > 0:
            raise Refusal(420, f"FLOOD_WAIT_{math.ceil(wait)}")
        if name == "GetConfig":
            return types.NearestDc("", 2, 2)  # Telethon ignores the answer
        if login_step := getattr(self.account, f"on_{name}", None):
            return login_step(request)
        if not self.account.logged_in:
            raise Refusal(401, "AUTH_KEY_UNREGISTERED")
        return getattr(self, f"_on_{name}")(request)

    def _readable(self, peer):
        channel = self.channels.get(peer.channel_id)
        if channel is None or peer.access_hash != channel.access_hash:
            raise Refusal(400, "CHANNEL_INVALID")
        if not channel.joined and not channel.username:
            raise Refusal(400, "CHANNEL_PRIVATE")
        return channel

    def _on_GetUsers(self, request):
        return [self.account.user]

    def _on_GetState(self, request):
        return types.updates.State(1, 0, self.now(), 1, 0)

    def _on_GetDifference(self, request):
        return types.updates.DifferenceEmpty(self.now(), 1)

    def _on_GetChannelDifference(self, request):
        return types.updates.ChannelDifferenceEmpty(self._readable(request.channel).pts, final=True)

    def _on_GetDialogs(self, request):
        joined = [channel for channel in self.channels.values() if channel.joined]
        dialogs = [
            types.Dialog(channel.peer, 0, 0, 0, 0, 0, 0, 0, types.PeerNotifySettings(), pts=channel.pts)
            for channel in joined
        ]
        return types.messages.Dialogs(dialogs, [], [channel.entity for channel in joined], [])

    def _on_GetChannels(self, request):
        return types.messages.Chats([self._readable(peer).entity for peer in request.id])

    def _on_ResolveUsername(self, request):
        for channel in self.channels.values():
            if (channel.username or "").lower() == request.username.lower():
                return types.contacts.ResolvedPeer(channel.peer, [channel.entity], [])
        raise Refusal(400, "USERNAME_NOT_OCCUPIED")

    def _on_CheckChatInvite(self, request):
        for channel in self.channels.values():
            if channel.invite == request.hash:
                if channel.joined:
                    return types.ChatInviteAlready(channel.entity)
                return types.ChatInvite(channel.title, types.PhotoEmpty(0), 1, 0, channel=True)
        raise Refusal(400, "INVITE_HASH_EXPIRED")

    def _on_GetHistory(self, request):
        times, now = self._history_times, time.monotonic()
        if len(times) == times.maxlen and (wait := times[0] + self.history_window_seconds - now) > 0:
            self.flood_waits += 1
            raise Refusal(420, f"FLOOD_WAIT_{math.ceil(wait)}")
        times.append(now)
        channel = self._readable(request.peer)
        return self._page(channel, channel.messages, request)

    def _on_GetReplies(self, request):
        group = self._readable(request.peer)
        return self._page(group, group.in_topic(request.msg_id), request)

    def _on_GetParticipants(self, request):
        return self._group(request.channel).participants(request)

    def _on_GetFullChannel(self, request):
        return self._group(request.channel).full()

    def _on_GetForumTopics(self, request):
        return self._group(request.peer).forum_topics(request)

    def _group(self, peer):
        if not isinstance(group := self._readable(peer), FakeGroup):
            raise Refusal(400, "CHAT_ADMIN_REQUIRED")
        return group

    def _page(self, channel, among, request):
        newest_first = sorted(among, reverse=True)
        newer = sum(number >= request.offset_id for number in newest_first) if request.offset_id else 0
        start = newer + request.add_offset
        numbers = newest_first[max(0, start) : max(0, start + min(request.limit, 100))]
        # A short page keeps the messages nearest to the offset.
        numbers = numbers[-self.page_size :] if request.add_offset < 0 else numbers[: self.page_size]
        return _messages(channel, [channel.messages[number] for number in numbers])

    def _on_GetMessages(self, request):
        channel = self._readable(request.channel)
        if not any(item.id in channel.messages for item in request.id):
            raise Refusal(400, "MESSAGE_IDS_EMPTY")
        found = [
            channel.messages.get(item.id) or types.MessageEmpty(item.id, channel.peer) for item in request.id
        ]
        return _messages(channel, found[:200])

    def _on_GetFile(self, request):
        content = self.files.get((request.location.id, request.location.thumb_size))
        if content is None:
            raise Refusal(400, "LOCATION_INVALID")
        chunk = content[request.offset : request.offset + request.limit]
        return types.upload.File(types.storage.FileJpeg(), 0, chunk)


def _name(request):
    return type(request).__name__.removesuffix("Request")


def _matches(request, name, channel):
    peer = getattr(request, "peer", None) or getattr(request, "channel", None)
    in_channel = channel is None or getattr(peer, "channel_id", None) == channel.bare_id
    return name in (None, _name(request)) and in_channel


def _messages(channel, messages):
    return types.messages.ChannelMessages(
        channel.pts, len(channel.messages), messages, [], *channel.entities(messages)
    )
