"""A channel of the Telegram stand-in, as its admin drives it. `push=False` changes history in silence."""

import itertools
from datetime import timedelta
from functools import cache
from io import BytesIO

from PIL import Image
from telethon import types

_SIZES = {"m": 320, "x": 800, "y": 1280, "w": 2560}  # each letter bounds the longer side
_ids = itertools.count(5_000_001)


@cache
def picture(colour="navy", size=(1280, 720)):
    output = BytesIO()
    Image.new("RGB", size, colour).save(output, "JPEG")
    return output.getvalue()


@cache
def _renditions(content):
    """{letter: (width, height, bytes)}, as Telegram scales an upload."""
    renditions = {}
    with Image.open(BytesIO(content)) as original:
        for letter, side in _SIZES.items():
            image, output = original.convert("RGB"), BytesIO()
            image.thumbnail((side, side), Image.Resampling.NEAREST)
            image.save(output, "JPEG")
            renditions[letter] = (*image.size, output.getvalue())
            if side >= max(original.size):
                break
    return renditions


class FakeChannel:
    def __init__(self, telegram, bare_id, title, username, invite, joined, protected):
        self.bare_id, self.id = bare_id, -(10**12 + bare_id)
        self.title, self.username, self.invite = title, username, invite
        self.joined, self.protected = joined, protected
        self.access_hash = bare_id * 7
        self.peer = types.PeerChannel(bare_id)
        self.messages = {}
        self.pts = 1
        self._telegram = telegram
        self._numbers = itertools.count(1)

    @property
    def entity(self):
        return types.Channel(
            self.bare_id,
            self.title,
            types.ChatPhotoEmpty(),
            self._telegram.now(),
            broadcast=True,
            left=not self.joined,
            noforwards=self.protected,
            access_hash=self.access_hash,
            username=self.username,
        )

    def entities(self, messages):
        """The chats and the users that come with these messages."""
        return [self.entity], []

    def post(
        self, text="", *, photo=None, file=None, reply_to=None, album=None, at=None, push=True, **fields
    ):
        """Returns the message's number. `photo` and `file` are bytes; `fields` go to Telethon's Message."""
        if photo:
            fields["media"] = types.MessageMediaPhoto(photo=self.upload(photo))
        if file:
            fields["media"] = types.MessageMediaDocument(document=self._document(file))
        if isinstance(reply_to, int):
            reply_to = types.MessageReplyHeader(reply_to_msg_id=reply_to)
        date = at or self._telegram.now()
        message = types.Message(
            next(self._numbers),
            self.peer,
            date,
            text,
            reply_to=reply_to,
            grouped_id=album,
            **{"post": True, **fields},
        )
        return self._publish(message, push)

    def album(self, photos, caption="", *, caption_on=0, push=True):
        """Returns the numbers of its messages."""
        album = next(_ids)
        return [
            self.post(caption if index == caption_on else "", photo=photo, album=album, push=push)
            for index, photo in enumerate(photos)
        ]

    def service(self, *, push=True):
        """A change of avatar: the service message that carries a photo."""
        action = types.MessageActionChatEditPhoto(self.upload(picture("grey", (64, 64))))
        message = types.MessageService(next(self._numbers), self.peer, self._telegram.now(), action=action)
        return self._publish(message, push)

    def edit(self, number, text=None, *, photo=None, push=True):
        message = self.messages[number]
        if text is not None:
            message.message = text
        if photo:
            message.media = types.MessageMediaPhoto(photo=self.upload(photo))
        # Dates are whole seconds, and a test's edits come faster than a person's.
        message.edit_date = max(
            self._telegram.now(), (message.edit_date or message.date) + timedelta(seconds=1)
        )
        if push:
            self._push(types.UpdateEditChannelMessage, message)

    def react(self, number):
        """Telegram sends a reaction as an edit that changes nothing."""
        self.edit(number)

    def delete(self, *numbers, push=True):
        for number in numbers:
            del self.messages[number]
        if push:
            self._push(types.UpdateDeleteChannelMessages, self.bare_id, list(numbers))

    def push_again(self, message):
        """Delivers a message as new: one of `messages`, or a copy taken before an edit."""
        self._push(types.UpdateNewChannelMessage, message)

    def upload(self, content):
        photo_id = next(_ids)
        sizes = [types.PhotoStrippedSize("i", b"\x01\x08\x08")]
        for letter, (width, height, data) in _renditions(content).items():
            self._telegram.files[photo_id, letter] = data
            if letter in "yw":
                sizes.append(types.PhotoSizeProgressive(letter, width, height, [len(data) // 2, len(data)]))
            else:
                sizes.append(types.PhotoSize(letter, width, height, len(data)))
        return types.Photo(photo_id, 1, b"reference", self._telegram.now(), sizes, dc_id=4)

    def _document(self, content):
        file_id = next(_ids)
        self._telegram.files[file_id, ""] = content
        return types.Document(
            file_id, 1, b"reference", self._telegram.now(), "image/png", len(content), 4, []
        )

    def _publish(self, message, push):
        self.messages[message.id] = message
        if push:
            self.push_again(message)
        return message.id

    def _push(self, kind, *content):
        if self.joined:
            self.pts += 1
            update = kind(*content, self.pts, 1)
            chats, users = self.entities(content)
            self._telegram.push(types.Updates([update], users, chats, self._telegram.now(), 0))
