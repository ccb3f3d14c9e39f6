"""Which posts an agent has yet to work, and the windows in which it sees them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from engine.storage import Database
from feeds.channels import FeedHealth
from feeds.posts import WINDOW, Channel, Post
from feeds.store import PostStore
from feeds.voices import Voices

# Enough versions to fill a window with albums and edits.
_VERSIONS_PER_BATCH = 300
_WITHHELD_KEPT = 200
_MARK_READ = "UPDATE follows SET read = max(read, ?) WHERE agent = ? AND reference = ?"


@dataclass(frozen=True)
class ChannelView:
    reference: str
    channel: Channel | None  # None until a source has found it
    health: FeedHealth
    window: Sequence[Post] = ()  # newest first
    # Being worked, oldest first. An edited or deleted one may lie outside the window.
    new: Sequence[Post] = ()
    parents: dict[int, Post] = field(default_factory=dict)  # by the number of the reply
    history: int = 0
    read_up_to: int | None = None  # where the cursor goes once the tick is done
    backlog: bool = False
    above: dict[int, list[Post]] = field(default_factory=dict)  # a new reply's thread, nearest first

    def is_new(self, post: Post) -> bool:
        """Asked of every post in each status, and comparing whole posts is slow."""
        return post.version_id in self._new_ids and post in self.new

    @cached_property
    def _new_ids(self) -> set[int]:
        return {post.version_id for post in self.new}

    @cached_property
    def shown(self) -> list[Post]:
        in_window = {post.number for post in self.window}
        return [*self.window, *(post for post in reversed(self.new) if post.number not in in_window)]


@dataclass(frozen=True, slots=True)
class Batch:
    views: Sequence[ChannelView] = ()

    @property
    def new_posts(self) -> list[Post]:
        return sorted((post for view in self.views for post in view.new), key=lambda post: post.posted_at)

    def parent(self, post: Post) -> Post | None:
        return next((view.parents.get(post.number) for view in self._views_of(post)), None)

    def thread(self, post: Post) -> list[Post]:
        """A new post, and then those that it replies to."""
        return [post, *(above for view in self._views_of(post) for above in view.above.get(post.number, ()))]

    def _views_of(self, post: Post) -> list[ChannelView]:
        return [view for view in self.views if view.channel and view.channel.id == post.channel.id]


class Inbox:
    def __init__(self, db: Database, posts: PostStore, agent: str, voices: Voices | None = None) -> None:
        self._db = db
        self.posts = posts.heard_by(voices or Voices())
        self._agent = agent
        self.one_at_a_time = False  # until nothing is unread

    def listen_to(self, voices: Voices) -> None:
        """What a newly chosen author or topic has said so far is no news, also across a restart."""
        key = f"voices:{self._agent}"
        authors, topics = self._db.recall(key, [Voices().authors, {}])
        before = self.posts.heard_by(Voices(tuple(authors), topics))
        self.posts = self.posts.heard_by(voices)
        for reference, channel, _, read in self._follows():
            if channel and channel.group:
                unread = before.arrived_after(channel.id, read, 1)
                up_to = unread[0].version_id - 1 if unread else self.posts.newest_version_id()
                self._db.execute(_MARK_READ, up_to, self._agent, reference)
        self._db.remember(key, [voices.authors, voices.topics])

    def follow(self, references: Collection[str]) -> None:
        """What a newly followed channel has posted so far is history."""
        newest = self.posts.newest_version_id()
        with self._db.transaction():
            sql = "DELETE FROM follows WHERE agent = ? AND reference NOT IN (SELECT value FROM json_each(?))"
            self._db.execute(sql, self._agent, list(references))
            for reference in references:
                sql = "INSERT OR IGNORE INTO follows VALUES (?1, ?2, ?3, ?3)"
                self._db.execute(sql, self._agent, reference, newest)

    def unread_versions(self) -> list[Post]:
        return [
            post
            for _, channel, _, read in self._follows()
            if channel
            for post in self.posts.arrived_after(channel.id, read, _VERSIONS_PER_BATCH)
        ]

    def batch(self, *, max_chars: int, up_to: int | None = None) -> Batch:
        """The oldest unread posts, as many as one status can show, and no version newer than `up_to`.

        Nothing is used up until `mark_read`.
        """
        follows = self._follows()
        share = 0 if self.one_at_a_time else max_chars // max(1, len(follows))
        return Batch([self._view(*follow, share, up_to) for follow in follows])

    def mark_read(self, batch: Batch) -> None:
        self.one_at_a_time = self.one_at_a_time and any(view.backlog for view in batch.views)
        for view in batch.views:
            if view.read_up_to is not None:
                self._db.execute(_MARK_READ, view.read_up_to, self._agent, view.reference)

    def pass_over_older_than(self, moment: datetime) -> int:
        """Marks the oldest unread posts as read, up to the first that is not this old. Returns how many."""
        passed = 0
        for reference, channel, _, read in self._follows():
            for post in self.posts.arrived_after(channel.id, read, -1) if channel else ():
                if post.posted_at >= moment:
                    break
                self._db.execute(_MARK_READ, post.version_id, self._agent, reference)
                passed += 1
        return passed

    def withhold(self, posts: Iterable[Post]) -> list[Post]:
        """Keeps their content out of later statuses, so that one post cannot silence the agent for good.

        Returns those that were not withheld already.
        """
        known = self._withheld()
        added = [post for post in posts if post.version_id not in known]
        kept = [*known, *(post.version_id for post in added)][-_WITHHELD_KEPT:]
        self._db.remember(f"withheld:{self._agent}", kept)
        return added

    def fresh(self, batch: Batch, since: datetime) -> list[Post]:
        """The posts that can back an entry, newest first."""
        found: list[Post] = []
        for view in batch.views:
            stored = self.posts.posted_since(view.channel.id, since) if view.channel else []
            last = view.window[0].number if view.backlog and view.window else None
            found += [
                post
                for post in stored
                if post.version_id > view.history and (last is None or post.number <= last)
            ]
            found += [post for post in view.new if post.version_id == 0]  # a preview is not stored
        live = (post for post in found if not post.context and post.change != "deleted")
        return sorted(live, key=lambda post: (post.posted_at, post.number), reverse=True)

    def _withheld(self) -> list[int]:
        withheld: list[int] = self._db.recall(f"withheld:{self._agent}", [])
        return withheld

    def _follows(self) -> list[tuple[str, Channel | None, int, int]]:
        """One row a channel, also where two references name the same one."""
        follows: dict[object, tuple[str, Channel | None, int, int]] = {}
        for row in self._db.rows(
            "SELECT * FROM follows WHERE agent = ? ORDER BY read DESC, reference", self._agent
        ):
            channel = self.posts.channels.find(row["reference"])
            follow = (row["reference"], channel, row["history"], row["read"])
            follows.setdefault(channel.id if channel else row["reference"], follow)
        return sorted(follows.values(), key=lambda follow: follow[0])

    def _view(
        self,
        reference: str,
        channel: Channel | None,
        history: int,
        read: int,
        max_chars: int,
        up_to: int | None,
    ) -> ChannelView:
        health = self.posts.channels.health(reference)
        if channel is None:
            return ChannelView(reference, None, health)
        worked: dict[int, Post] = {}
        read_up_to, chars = None, 0
        for version in self.posts.arrived_after(channel.id, read, _VERSIONS_PER_BATCH):
            if up_to is not None and version.version_id > up_to:
                break
            if version.number not in worked:
                chars += len(version.text) + 1
                if len(worked) == WINDOW or (worked and chars > max_chars):
                    break
                worked[version.number] = self.posts.get(channel.id, version.number) or version
            read_up_to = version.version_id
        backlog = read_up_to is not None and bool(self.posts.arrived_after(channel.id, read_up_to, 1))
        withheld = set(self._withheld())

        def shown(post: Post) -> Post:
            if post.version_id not in withheld:
                return post
            return replace(post, text="[Withheld: the model would not read this post.]", images=())

        def stored_parent(post: Post) -> Post | None:
            return shown(parent) if (parent := self.posts.parent(post)) else None

        window = [shown(post) for post in self.posts.window(channel.id, max(worked) if backlog else None)]
        new = [shown(post) for post in sorted(worked.values(), key=lambda post: post.number)]
        if self.one_at_a_time:
            window = [post for post in window if post in new]
        at_hand = {post.number: post for post in window}
        parents = {
            post.number: parent
            for post in (*window, *new)
            if post.reply_to is not None and (parent := at_hand.get(post.reply_to) or stored_parent(post))
        }
        above = {post.number: [shown(one) for one in self.posts.above(post)] for post in new}
        return ChannelView(
            reference, channel, health, window, new, parents, history, read_up_to, backlog, above
        )
