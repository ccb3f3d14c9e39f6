"""The service that front ends are given, and the desk that provides it."""

from bot.service.commands import Commands
from bot.service.runtime import Runtime
from bot.settings import Settings
from engine.storage import Database


class Service(Commands):
    """Commands and queries, with no way to the parts behind them. Errors for the owner are UserError."""


class Desk(Runtime, Service):
    """The service with its parts in the open, for wiring. Build it inside a running loop, and `close` it."""

    def __init__(self, settings: Settings, db: Database) -> None:
        Runtime.__init__(self, settings, db)
        Service.__init__(self, self)
