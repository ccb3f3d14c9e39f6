"""The page that asks for the token. It holds its style and script, since no file is served without one."""

import base64
import hashlib
from pathlib import Path

from aiohttp import web
from markupsafe import Markup

_STATIC = Path(__file__).with_name("static")


def token_page(target: str, *, refused: bool) -> web.HTTPUnauthorized:
    from bot.web.replies import render  # `doctor` checks an Access, and needs no templates

    style, script = ((_STATIC / name).read_text(encoding="utf-8") for name in ("viewer.css", "token.js"))
    page = render("token.html", target=target, refused=refused, style=Markup(style), script=Markup(script))
    policy = (
        f"default-src 'none'; style-src {_only(style)}; script-src {_only(script)}; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    headers = {"WWW-Authenticate": "Bearer", "Content-Security-Policy": policy}
    return web.HTTPUnauthorized(text=page.body.decode(), content_type="text/html", headers=headers)


def _only(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
