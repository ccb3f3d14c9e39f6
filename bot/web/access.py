"""Where the viewer listens, and whom it answers."""

import hashlib
import ipaddress
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote_to_bytes

from aiohttp import web

from bot.web.token_page import token_page
from engine.errors import UserError

_COOKIE = "signaldesk"
_COOKIE_SECONDS = 90 * 24 * 3600
_TOKEN_TO_THE_END = re.compile(r"[?&]token=(.*)")
_LOCAL_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Access:
    host: str = "127.0.0.1"
    port: int = 0
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise UserError(
                f"SIGNALDESK_WEB_HOST is {self.host}, which other machines can reach. "
                "Set SIGNALDESK_WEB_TOKEN to a long random value, or use 127.0.0.1."
            )

    def check(self, request: web.Request, typed: str | None = None) -> None:
        """Raises the answer to a request that gets no page. `typed` is what the token page sent."""
        if self.token:
            _check_token(request, self.token, typed)
        # A stranger's page can point its own name at 127.0.0.1, but it cannot hide that name.
        elif not _LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This viewer answers only to 127.0.0.1 and localhost.")
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"], text="The viewer is read-only.")


async def typed_token(request: web.Request) -> str | None:
    if request.method != "POST" or request.content_type != "application/x-www-form-urlencoded":
        return None
    return parse_qs((await request.read()).decode(errors="replace")).get("token", [None])[0]


def _check_token(request: web.Request, token: str, typed: str | None) -> None:
    expected, address = _digest(token), request.raw_path
    # A token pasted into an address is not escaped, so an "&" in it ends nothing.
    pasted = _TOKEN_TO_THE_END.search(address)
    before = _local(address[: pasted.start()] if pasted else address)
    others = _local(request.rel_url.without_query_params("token").raw_path_qs)
    for offered, target in (
        (typed, before),
        (pasted and pasted[1], before),
        (request.query.get("token"), others),
    ):
        if offered and _is_spelling_of(token, offered):
            moved = web.HTTPSeeOther(target)
            # A browser keeps cookies by host and not by port, so each token has its own name.
            name = f"{_COOKIE}-{_digest(expected)[:8]}"
            moved.set_cookie(name, expected, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax")
            raise moved
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    cookies = (value for name, value in request.cookies.items() if name.startswith(_COOKIE))
    if not any(_same(offered, expected) for offered in (_digest(bearer), *cookies)):
        raise token_page(before, refused=bool(typed or pasted))


def _local(address: str) -> str:
    """Two slashes would name another host."""
    return "/" + address.lstrip("/\\")


def _is_spelling_of(token: str, offered: str) -> bool:
    """A browser escapes some of what is pasted into an address, and leaves a "%" as it is."""
    return secrets.compare_digest(_plain(offered), _plain(token))


def _plain(text: str) -> bytes:
    return unquote_to_bytes(text.strip().encode(errors="replace")).replace(b" ", b"+")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _digest(token: str) -> str:
    # An address turns a token's "+" into a space.
    return hashlib.sha256(token.replace(" ", "+").encode(errors="replace")).hexdigest()


def _same(offered: str, expected: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), expected.encode())
