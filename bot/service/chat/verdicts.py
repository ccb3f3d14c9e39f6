"""What each verdict in the chat was asked for, so that its buttons can ask again."""

from dataclasses import dataclass

from bot.service.store import Store


@dataclass(frozen=True, slots=True)
class Asked:
    subject: str  # an agent, a channel, or the name of a file
    file_id: str | None = None  # an uploaded export
    days: int | None = None
    setup: str | None = None  # the agent whose settings are used
    follower: str | None = None  # the paper agent that was started from it


class AskedVerdicts(Store):
    def keep(self, verdict_id: str, asked: Asked) -> None:
        self._db.remember(f"verdict:{verdict_id}", asked)

    def behind(self, verdict_id: str) -> Asked | None:
        fields = self._db.recall(f"verdict:{verdict_id}")
        return Asked(**fields) if fields else None
