"""How often the account asks. Every interval follows from the poll's, which is 5 s by default."""

from collections.abc import Iterator

from engine.clock.waiting import back_off
from feeds.account.budget import Budget, Share
from feeds.pacing import Pacer


class Timing:
    def __init__(self, poll_seconds: float, photo_grace: float) -> None:
        self.poll = poll_seconds
        self.photo_grace = photo_grace
        self.recheck = poll_seconds * 6
        self.admins = poll_seconds * 12
        # Shared by all channels, so that more channels mean slower rounds and not more requests.
        self.budget = Budget(min(poll_seconds, 5) * 6)
        self.urgent = Share(self.budget, "urgent")
        self.routine = Share(self.budget, "routine")
        self.history = Share(self.budget, "past")
        self.lookups = Pacer(min(poll_seconds, 5) / 25)

    def retries(self, longest_polls: float = 60) -> Iterator[float]:
        return back_off(self.poll / 5, self.poll * longest_polls)
