"""The outages of the account as a whole, beside those of its channels."""

from collections.abc import Collection

from engine.storage import Database
from feeds.account.link import LoggedOut
from feeds.channels import ACCOUNT, Channels
from feeds.outages import BLIP, ChannelOutages, problem_text

__all__ = ["BLIP", "Outages"]


class Outages(ChannelOutages):
    def __init__(self, db: Database, channels: Channels) -> None:
        super().__init__(db, channels, ACCOUNT)
        self.account_problem: str | None = "It has not connected yet."

    def channel_read(self, reference: str, error: Exception | None) -> None:
        if isinstance(error, LoggedOut):  # that is the account's outage
            self._channels.report(reference, ACCOUNT, str(error), barred=True)
        else:
            super().channel_read(reference, error)

    def account_up(self) -> None:
        self.account_problem = None
        self._recovered(None)

    def account_down(self, references: Collection[str], error: Exception) -> None:
        problem = self.account_problem = problem_text(error)
        for reference in references:
            # A lost login stays lost through a break in the network.
            barred = isinstance(error, LoggedOut) or self._channels.is_barred(reference, ACCOUNT)
            self._channels.report(reference, ACCOUNT, problem, barred=barred)
            self._failing_since.pop(reference, None)
        self._failed(None, problem, needs_owner=isinstance(error, LoggedOut))
