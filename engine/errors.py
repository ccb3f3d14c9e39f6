"""Errors whose message is written for the person or model that caused them."""


class UserError(Exception):
    """Bad input or a wrong state. The message names the cause and the fix."""


class Refusal(UserError):
    """The engine declined a command. The code is for programs: a check's name, or a guard's."""

    def __init__(self, message: str = "", code: str = "other") -> None:
        super().__init__(message)
        self.code = code


class MarketDataError(UserError):
    """The exchange could not be asked, or did not answer."""
