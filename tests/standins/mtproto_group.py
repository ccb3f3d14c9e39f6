"""A supergroup of the Telegram stand-in, with its members, its admins and, as a forum, its topics."""

from telethon import types, utils

from tests.standins.mtproto_account import Refusal
from tests.standins.mtproto_channel import FakeChannel

_FOUNDER = types.User(99, access_hash=1, first_name="A founder who left")


class FakeGroup(FakeChannel):
    def __init__(self, *args, forum=False):
        super().__init__(*args)
        self.forum = forum
        self.admins = []
        self.linked = None  # its channel
        self.topics = {1: "General"} if forum else {}
        self.senders = {}
        self.service(push=False)  # so that no topic takes the general one's number

    @property
    def entity(self):
        entity = super().entity
        entity.broadcast, entity.megagroup, entity.forum = False, True, self.forum
        return entity

    def member(self, user_id, username=None, name="Ann", *, admin=False, bot=False):
        user = types.User(user_id, access_hash=user_id, first_name=name, username=username)
        user.bot, user.bot_info_version = (True, 1) if bot else (None, None)
        self.admins += [user] if admin else []
        return user

    def say(self, sender, text="", *, topic=None, reply_to=None, **fields):
        """`sender` is a member, a channel, or None for an anonymous admin."""
        sender = getattr(sender, "entity", sender)
        if sender:
            self.senders[utils.get_peer_id(sender)] = sender
        if topic not in (None, 1):
            reply_to = types.MessageReplyHeader(
                forum_topic=True, reply_to_msg_id=reply_to or topic, reply_to_top_id=reply_to and topic
            )
        return self.post(
            text, reply_to=reply_to, from_id=sender and utils.get_peer(sender), post=False, **fields
        )

    def open_topic(self, title):
        action = types.MessageActionTopicCreate(title, 0)
        number = self._publish(
            types.MessageService(next(self._numbers), self.peer, self._telegram.now(), action=action), True
        )
        self.topics[number] = title
        return number

    def entities(self, messages):
        """Only the senders of these messages come with them."""
        ids = {utils.get_peer_id(one.from_id) for one in messages if getattr(one, "from_id", None)}
        senders = [self.senders[one] for one in ids]
        users = [one for one in senders if isinstance(one, types.User)]
        return [self.entity, *(one for one in senders if one not in users)], users

    def in_topic(self, topic):
        if topic not in self.topics or topic == 1:
            raise Refusal(400, "TOPIC_ID_INVALID")
        headers = {number: message.reply_to for number, message in self.messages.items()}
        return [
            number
            for number, header in headers.items()
            if header and header.forum_topic and (header.reply_to_top_id or header.reply_to_msg_id) == topic
        ]

    def participants(self, request):
        if not isinstance(request.filter, types.ChannelParticipantsAdmins):
            raise Refusal(400, "CHAT_ADMIN_REQUIRED")
        rights, now = types.ChatAdminRights(), self._telegram.now()
        listed = [
            types.ChannelParticipantAdmin(user.id, _FOUNDER.id, now, rights)
            if place
            else types.ChannelParticipantCreator(user.id, rights)
            for place, user in enumerate(self.admins)
        ]
        page = listed[request.offset : request.offset + min(request.limit, 200)]
        return types.channels.ChannelParticipants(len(listed), page, [], [*self.admins, _FOUNDER])

    def full(self):
        full = types.ChannelFull(
            *(self.bare_id, "", 0, 0, 0, types.PhotoEmpty(0), types.PeerNotifySettings(), [], self.pts),
            linked_chat_id=self.linked and self.linked.bare_id,
        )
        return types.messages.ChatFull(full, [self.entity], [])

    def forum_topics(self, request):
        if not self.forum:
            raise Refusal(400, "CHANNEL_FORUM_MISSING")
        ids = [one for one in sorted(self.topics, reverse=True) if one < (request.offset_topic or 2**31)]
        topics = [
            types.ForumTopic(
                *(one, self._telegram.now(), self.peer, self.topics[one], 0, one, 0, 0, 0, 0, 0, 0),
                *(self.peer, types.PeerNotifySettings()),
            )
            for one in ids[: min(request.limit, self._telegram.page_size)]
        ]
        return types.messages.ForumTopics(len(self.topics), topics, [], [self.entity], [], self.pts)
