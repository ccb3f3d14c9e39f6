"""Why entries are blocked, and until when."""

from dataclasses import dataclass
from datetime import datetime

from engine.errors import Refusal


@dataclass(frozen=True, slots=True)
class Block:
    guard: str
    reason: str
    ends: str  # completes "until …"
    until: datetime | None = None
    symbol: str | None = None

    def __str__(self) -> str:
        return f"{self.reason}, until {self.ends}"

    def refusal(self) -> Refusal:
        return Refusal(str(self), self.guard)
