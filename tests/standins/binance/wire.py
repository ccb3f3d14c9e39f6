"""Binance's parameters and refusals."""

import re
from decimal import Decimal

from tests.standins.matching.wire import Refused, Reply, text

__all__ = ["ApiError", "Params", "Reply", "text"]
DECIMAL_PATTERN = r"^([0-9]{1,20})(\.[0-9]{1,20})?$"


class ApiError(Refused):
    def __init__(self, code, message, status=400):
        super().__init__(Reply(status, {"code": code, "msg": message}))


class Params(dict):
    def __missing__(self, name):
        raise ApiError(-1102, f"Mandatory parameter '{name}' was not sent, was empty/null, or malformed.")

    def matching(self, name, pattern):
        if not re.fullmatch(pattern, self[name]):
            raise ApiError(
                -1100, f"Illegal characters found in parameter '{name}'; legal range is '{pattern}'."
            )
        return self[name]

    def decimal(self, name):
        return Decimal(self.matching(name, DECIMAL_PATTERN))

    def integer(self, name, default=None):
        return int(self.matching(name, r"^[0-9]{1,20}$")) if name in self else default

    def choice(self, name, *allowed):
        return self.matching(name, "|".join(allowed))

    def forbid(self, *names):
        for name in names:
            if name in self:
                raise ApiError(-1106, f"Parameter '{name}' sent when not required.")
