"""Telegram's Bot API on loopback. `user` and `channel` give the other side of each chat."""

import asyncio
import contextlib
import copy
import io
import json
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web
from PIL import Image, UnidentifiedImageError

from engine.clock import steady
from tests.standins.bot_chats import BotMessage, BroadcastChannel, Person
from tests.standins.bot_rules import (
    Refusal,
    bad_request,
    read_buttons,
    read_caption,
    read_commands,
    read_text,
)
from tests.standins.serving import serve

GIFT_TYPES = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription")
# How long the server keeps an update that nobody has fetched.
TAP_SECONDS, UPDATE_SECONDS = 150, 86_400
SECOND_POLLER = "Conflict: terminated by other getUpdates request; make sure that only one bot is running"


@dataclass
class Call:
    method: str
    form: dict
    at: float  # time.monotonic()
    refusal: str | None = None


class BotApi:
    def __init__(self, token="4242:stand-in-token-of-the-bot", clock=None):
        """Messages are dated by `clock`, or by the real time."""
        self.token = token
        self.url = ""
        self.me = {
            "id": int(token.split(":")[0]),
            "is_bot": True,
            "first_name": "Desk",
            "username": "desk_bot",
        }
        self.calls = []
        self.commands = {}
        self.unconfirmed = []
        self.next_update_id = 1000
        self.taps = {}
        self.files = {}
        self.downloads = []
        self.local_folder = None  # set, it is a server run with --local, which serves no file
        self.webhook = ""
        self.revoked = False
        self.down = False
        # While this is cleared, downloads hang.
        self.downloads_flow = asyncio.Event()
        self.downloads_flow.set()
        self._clock = clock
        self._chats = {}
        self._failures = defaultdict(deque)
        self._poll = None
        self._kept_until = {}
        self._methods = {
            "getMe": lambda form: self.me,
            "getUpdates": self._get_updates,
            "sendMessage": lambda form: self._send(form, *read_text(form)),
            "sendPhoto": self._send_photo,
            "sendDocument": self._send_document,
            "editMessageText": self._edit_text,
            "editMessageReplyMarkup": self._edit,
            "deleteMessage": self._delete,
            "answerCallbackQuery": self._answer,
            "setMyCommands": self._set_commands,
            "deleteWebhook": self._delete_webhook,
            "getWebhookInfo": self._webhook_info,
            "getChat": self._get_chat,
            "getChatMember": self._get_chat_member,
            "getFile": self._get_file,
        }

    async def __aenter__(self):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_route("*", "/bot{token}/{method}", self._call)
        app.router.add_get("/file/bot{token}/files/{file_id}", self._download)
        self._runner, self.url = await serve(app)
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def user(self, user_id, name="Trader"):
        """Only a user made here can be written to, like one who has pressed Start."""
        return self._chats.setdefault(user_id, Person(self, user_id, name))

    def group(self, chat_id, user_id, name="Trader"):
        """A group chat in which this one person acts."""
        chat = {"id": chat_id, "type": "supergroup", "title": "Group"}
        return self._chats.setdefault(chat_id, Person(self, user_id, name, chat))

    def channel(
        self, channel_id=-1001000000001, username=None, *, title="Calls", admin=True, protected=False
    ):
        channel = BroadcastChannel(self, channel_id, title, username, admin, protected)
        return self._chats.setdefault(channel_id, channel)

    def push(self, **update):
        self.unconfirmed.append({"update_id": self.next_update_id} | copy.deepcopy(update))
        kept = TAP_SECONDS if "callback_query" in update else UPDATE_SECONDS
        self._kept_until[self.next_update_id] = self._steady_seconds() + kept
        self.next_update_id += 1
        self._end_poll()

    def fail(self, method, status, description, *, times=1, **parameters):
        """Refuses the next calls of a method; "download" stands for file downloads."""
        self._failures[method].extend(Refusal(status, description, **parameters) for _ in range(times))

    def flood(self, method="sendMessage", *, retry_after=1, times=1):
        description = f"Too Many Requests: retry after {retry_after}"
        self.fail(method, 429, description, times=times, retry_after=retry_after)

    @contextlib.contextmanager
    def outage(self):
        self.down = True
        self._end_poll()
        try:
            yield
        finally:
            self.down = False

    def revoke(self):
        """Setting `revoked` to False undoes it."""
        self.revoked = True
        self._end_poll()

    def calls_to(self, method):
        return [call for call in self.calls if call.method == method]

    @property
    def refusals(self):
        return [f"{call.method}: {call.refusal}" for call in self.calls if call.refusal]

    @property
    def polling(self):
        """True while a long poll is held open."""
        return self._poll is not None and not self._poll.done()

    def seconds(self, moment=None):
        moment = moment or (self._clock and self._clock.now())
        return int(moment.timestamp() if moment else time.time())

    def _steady_seconds(self):
        return steady(self._clock).timestamp() if self._clock else time.monotonic()

    def add_file(self, content):
        file_id = f"file{len(self.files)}"
        self.files[file_id] = content
        return {"file_id": file_id, "file_unique_id": f"unique-{file_id}", "file_size": len(content)}

    def _admit(self, request, method):
        if self.down:
            raise Refusal(502, "Bad Gateway")
        if self.revoked or request.match_info["token"] != self.token:
            raise Refusal(401, "Unauthorized")
        if self._failures[method]:
            raise self._failures[method].popleft()

    async def _call(self, request):
        form = {**request.query, **await request.post()}
        call = Call(request.match_info["method"], form, time.monotonic())
        self.calls.append(call)
        try:
            self._admit(request, call.method)
            if call.method not in self._methods:
                raise Refusal(404, "Not Found")
            result = self._methods[call.method](form)
            if asyncio.iscoroutine(result):
                result = await result
        except Refusal as refusal:
            call.refusal = refusal.body["description"]
            if refusal.status == 502:
                # It is a proxy in front of the API that answers, and not in JSON.
                return web.Response(status=502, text="<h1>502 Bad Gateway</h1>", content_type="text/html")
            return web.json_response(refusal.body, status=refusal.status)
        return web.json_response({"ok": True, "result": result})

    async def _download(self, request):
        self.downloads.append(request.match_info["file_id"])
        await self.downloads_flow.wait()
        try:
            self._admit(request, "download")
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status)
        return web.Response(body=self.files[request.match_info["file_id"]])

    def _end_poll(self, conflict=False):
        if self.polling:
            self._poll.set_result(conflict)

    async def _get_updates(self, form):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        # Of two pollers, it is the one that was waiting that gets the 409.
        self._end_poll(conflict=True)
        offset = int(form.get("offset", 0))
        self.unconfirmed = [
            update
            for update in self.unconfirmed
            if update["update_id"] >= offset
            and self._kept_until[update["update_id"]] >= self._steady_seconds()
        ]
        if not self.unconfirmed and (timeout := int(form.get("timeout", 0))):
            self._poll = asyncio.get_running_loop().create_future()
            with contextlib.suppress(TimeoutError):
                if await asyncio.wait_for(self._poll, timeout):
                    raise Refusal(409, SECOND_POLLER)
            if self.down or self.revoked:
                raise Refusal(502, "Bad Gateway") if self.down else Refusal(401, "Unauthorized")
        if allowed := set(json.loads(form.get("allowed_updates", "[]"))):
            self.unconfirmed = [update for update in self.unconfirmed if allowed & set(update)]
        return self.unconfirmed[: int(form.get("limit", 100))]

    def _chat(self, form):
        for chat in self._chats.values():
            if form["chat_id"].lower() in (str(chat.id), f"@{chat.chat.get('username', '')}".lower()):
                if chat.blocked:
                    raise Refusal(403, "Forbidden: bot was blocked by the user")
                return chat
        raise bad_request("chat not found")

    def _message(self, form, verb):
        chat = self._chat(form)
        for message in chat.messages:
            if message.id == int(form["message_id"]):
                return chat, message
        raise bad_request(f"message to {verb} not found")

    def _send(self, form, text, entities, **attachment):
        chat, buttons = self._chat(form), read_buttons(form)
        reply = json.loads(form.get("reply_parameters", "{}")).get("message_id")
        message = BotMessage(
            *(next(chat.numbers), self.seconds(), text, entities, buttons),
            silent=form.get("disable_notification") == "true",
            previews=not json.loads(form.get("link_preview_options", "{}")).get("is_disabled"),
            reply_to=reply or int(form.get("reply_to_message_id", 0)) or None,
            changed_on_turn=chat.turn,
            **attachment,
        )
        chat.messages.append(message)
        return chat.wire(message)

    def _upload(self, form, field):
        part = form.get(form[field].removeprefix("attach://"))
        content = part.file.read() if part else self.files.get(form[field])
        if not content:
            raise bad_request("file must be non-empty")
        return content, part.filename if part else None

    def _send_photo(self, form):
        content, name = self._upload(form, "photo")
        try:
            width, height = Image.open(io.BytesIO(content)).size
        except UnidentifiedImageError:
            raise bad_request("IMAGE_PROCESS_FAILED") from None
        if len(content) > 10 * 2**20 or width + height > 10_000 or max(width / height, height / width) > 20:
            raise bad_request("PHOTO_INVALID_DIMENSIONS")
        media = {"photo": [self.add_file(content) | {"width": width, "height": height}]}
        return self._send(form, *read_caption(form), photo=content, file_name=name, media=media)

    def _send_document(self, form):
        content, name = self._upload(form, "document")
        media = {"document": self.add_file(content) | {"file_name": name}}
        return self._send(form, *read_caption(form), document=content, file_name=name, media=media)

    def _edit_text(self, form):
        if self._message(form, "edit")[1].media:
            raise bad_request("there is no text in the message to edit")
        return self._edit(form, read_text(form))

    def _edit(self, form, words=None):
        chat, message = self._message(form, "edit")
        content = (*(words or (message.text, message.entities)), read_buttons(form))
        if content == (message.text, message.entities, message.buttons):
            raise bad_request("message is not modified: the new content and reply markup are the same")
        message.text, message.entities, message.buttons = content
        message.edits += 1
        message.changed_on_turn = chat.turn
        return chat.wire(message)

    def _delete(self, form):
        if not self._chat(form).own.pop(int(form["message_id"]), None):
            chat, message = self._message(form, "delete")
            chat.messages.remove(message)
        return True

    def _answer(self, form):
        tap = self.taps.get(form["callback_query_id"])
        if tap is None or tap.expired or tap.answer is not None:
            raise bad_request("query is too old and response timeout expired or query ID is invalid")
        if len(form.get("text", "")) > 200:
            raise bad_request("MESSAGE_TOO_LONG")
        tap.answer, tap.alert = form.get("text", ""), form.get("show_alert") == "true"
        return True

    def _set_commands(self, form):
        if "chat_id" in (scope := json.loads(form.get("scope", "{}"))):
            self._chat({"chat_id": str(scope["chat_id"])})
        self.commands = read_commands(form)
        return True

    def _delete_webhook(self, form):
        self.webhook = ""
        if form.get("drop_pending_updates") == "true":
            self.unconfirmed = []
        return True

    def _webhook_info(self, form):
        pending = len(self.unconfirmed)
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": pending}

    def _get_chat(self, form):
        chat = self._chat(form)
        details = {"accent_color_id": 0, "max_reaction_count": 11}
        details["accepted_gift_types"] = dict.fromkeys((*GIFT_TYPES, "gifts_from_channels"), False)
        if isinstance(chat, BroadcastChannel):
            if not chat.admin and "username" not in chat.chat:
                raise bad_request("chat not found")
            details["has_protected_content"] = chat.protected
        return chat.chat | details

    def _get_chat_member(self, form):
        chat = self._chat(form)
        if not isinstance(chat, BroadcastChannel):
            return {"status": "member", "user": self.me}
        if not chat.admin:
            raise bad_request("member list is inaccessible")
        return chat.membership()

    def _get_file(self, form):
        file_id = form["file_id"]
        if file_id not in self.files:
            raise bad_request("invalid file_id")
        if self.local_folder:
            path = self.local_folder / self.token / "photos" / file_id
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.files[file_id])
            return {"file_id": file_id, "file_unique_id": f"unique-{file_id}", "file_path": str(path)}
        if len(self.files[file_id]) > 20 * 2**20:
            raise bad_request("file is too big")
        return {"file_id": file_id, "file_unique_id": f"unique-{file_id}", "file_path": f"files/{file_id}"}
