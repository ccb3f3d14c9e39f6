"""Calls the running desk. It uses the standard library alone, so that it starts at once."""

import http.client
import json
from pathlib import Path
from typing import Any

from engine.errors import UserError
from engine.home import Home


class DeskDown(UserError):
    def __init__(self, home: Home) -> None:
        super().__init__(f"No desk is running on {home.root}. Start it with `signaldesk run`.")


class Unconfirmed(UserError):
    """The desk wants the owner's confirmation first."""

    seen: str | None = None  # to give back with it, so that it confirms only what was shown


def address_file(home: Home) -> Path:
    return home.data / "bridge.json"


def call(home: Home, method: str, /, *, wait_seconds: float = 120, **params: object) -> Any:
    try:
        address = json.loads(address_file(home).read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DeskDown(home) from error
    connection = http.client.HTTPConnection("127.0.0.1", address["port"], timeout=wait_seconds)
    headers = {"Authorization": f"Bearer {address['token']}", "Content-Type": "application/json"}
    try:
        connection.request("POST", f"/{method}", json.dumps(params), headers)
        response = connection.getresponse()
        body = response.read()
    except ConnectionRefusedError as error:
        raise DeskDown(home) from error
    except (OSError, http.client.HTTPException) as error:
        message = f"The desk did not answer ({error}). Check `signaldesk status` before you try again."
        raise UserError(message) from error
    finally:
        connection.close()
    if response.status == 401 or not response.getheader("Content-Type", "").startswith("application/json"):
        raise DeskDown(home)  # the port has passed to another program
    answer = json.loads(body)
    if response.status == 428:
        question = Unconfirmed(answer["error"])
        question.seen = answer.get("seen")
        raise question
    if response.status != 200:
        raise UserError(answer["error"])
    return answer
