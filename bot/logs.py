"""The log, with keys, tokens and terminal escapes taken out."""

import logging
import time

from bot.cli.output import printable
from engine.secrets import scrub

# At lower levels these print request URLs and headers.
_QUIET = (
    "aiogram",
    "aiohttp.access",
    "anthropic",
    "ccxt",
    "httpx2",
    "httpcore2",
    "openai",
    "telethon",
    "matplotlib",
)


class _Scrubbing(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        return printable(scrub(super().format(record)))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Scrubbing("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
