"""What can go wrong with one request. `Exchange.hook` returns one of these, or None."""

from dataclasses import dataclass

from tests.standins.matching.wire import Reply


class ProcessKilled(BaseException):
    """Unwinds the caller past every `except Exception`. It needs a DirectSession."""


@dataclass(frozen=True)
class Fault:
    executes: bool = False
    reply: Reply | None = None  # None drops the connection
    delay: float = 0  # seconds on the exchange's clock that the request spends in transit
    blocks_for: int = 0  # seconds during which every later request gets the same reply
    kills: bool = False

    @classmethod
    def killed(cls, *, executes):
        return cls(executes, kills=True)

    @classmethod
    def request_lost(cls):
        return cls()

    @classmethod
    def reply_lost(cls):
        return cls(executes=True)

    @classmethod
    def late(cls, seconds):
        """The caller gives up, and the request arrives afterwards."""
        return cls(executes=True, delay=seconds)

    @classmethod
    def http(cls, status=503, *, executes=False):
        """A page that is not JSON, as a gateway sends."""
        return cls(executes, Reply(status, f"<html><body>{status}</body></html>"))
