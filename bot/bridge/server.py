"""Serves the bridge on loopback, to whoever can read the token file."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from pydantic import ValidationError, validate_call

from bot.bridge.client import address_file
from bot.bridge.methods import Methods
from bot.service.commands import ConfirmationNeeded
from bot.service.desk import Service
from engine.errors import UserError
from engine.files import write_atomically
from engine.secrets import describe, hide, scrub
from engine.storage.encoding import to_json
from feeds.errors import FeedError

log = logging.getLogger(__name__)
MAX_REQUEST_BYTES = 2**20


@asynccontextmanager
async def serve_bridge(desk: Service) -> AsyncIterator[None]:
    token = secrets.token_urlsafe(32)
    hide(token)
    methods = Methods(desk)
    routes = {
        name: validate_call(getattr(methods, name)) for name in dir(Methods) if not name.startswith("_")
    }

    async def handle(request: web.Request) -> web.Response:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            return _failure(401, "The token is wrong.")
        if request.match_info["method"] not in routes:
            return _failure(404, "The running desk is older than this command. Restart it.")
        try:
            result = await routes[request.match_info["method"]](**await _params(request))
            # A status holds every trade there has been.
            return web.json_response(text=await asyncio.to_thread(to_json, result))
        except ConfirmationNeeded as error:
            return _failure(428, str(error), seen=error.seen)
        except (UserError, FeedError) as error:
            return _failure(400, str(error))
        except ValidationError as error:
            problem = error.errors()[0]
            return _failure(400, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")
        except Exception as error:
            log.exception("The bridge failed on %s", request.path)
            return _failure(500, f"The desk failed: {describe(error)}")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/{method}", handle)
    runner = web.AppRunner(app, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", desk.settings.cc_mcp_port).start()
        except OSError:
            # Clients read the port from the file, and positions must not go unguarded over a busy port.
            log.warning(
                "Port %s (CC_MCP_PORT) is taken, so the bridge uses another", desk.settings.cc_mcp_port
            )
            await web.TCPSite(runner, "127.0.0.1", 0).start()
        write_atomically(address_file(desk.home), to_json({"port": runner.addresses[0][1], "token": token}))
        yield
    finally:
        address_file(desk.home).unlink(missing_ok=True)
        await runner.cleanup()


async def _params(request: web.Request) -> dict[str, object]:
    try:
        params = await request.json()
        to_json(params).encode()  # half of a surrogate pair cannot be stored
    except web.HTTPRequestEntityTooLarge as error:
        raise UserError(f"A request is at most {MAX_REQUEST_BYTES // 2**20} MB.") from error
    except (ValueError, RecursionError) as error:
        raise UserError("The request is not JSON of valid Unicode text.") from error
    if not isinstance(params, dict):
        raise UserError("The request must be a JSON object.")
    return params


def _failure(status: int, message: str, **more: object) -> web.Response:
    return web.json_response({"error": scrub(message), **more}, status=status, dumps=to_json)
