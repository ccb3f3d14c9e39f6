"""Faults in Binance's own words."""

from tests.standins.matching import faults
from tests.standins.matching.wire import Reply


class Fault(faults.Fault):
    @classmethod
    def error(cls, code, message="Forced error.", *, status=400, executes=False):
        return cls(executes, Reply(status, {"code": code, "msg": message}))

    @classmethod
    def rate_limit(cls, seconds=5, *, status=429):
        body = {"code": -1003, "msg": "Too much request weight used."}
        return cls(reply=Reply(status, body, {"Retry-After": str(seconds)}), blocks_for=seconds)

    @classmethod
    def ban(cls, seconds=120):
        return cls.rate_limit(seconds, status=418)
