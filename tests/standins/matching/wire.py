"""Requests, replies and refusals, as they cross the wire."""

from dataclasses import dataclass, field


@dataclass
class Reply:
    status: int
    body: object  # text is sent as it is, anything else as JSON
    headers: dict = field(default_factory=dict)


class Refused(Exception):
    def __init__(self, reply):
        super().__init__(str(reply.body))
        self.reply = reply


@dataclass
class Request:
    method: str
    path: str
    params: dict
    at: int  # the exchange's time, in milliseconds
    is_write: bool
    order_id: str | None = None  # the client id, if it places an order
    reply: Reply | None = None  # None if the caller got none


def text(amount):
    return f"{amount or 0:.8f}"


def plain(amount):
    return f"{amount.normalize():f}" if amount else "0"
