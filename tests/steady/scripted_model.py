"""A model with no memory, which follows every new call: on a retry it asks for the same orders again."""

import re

from tests.standins.messages_api import call, calls, say

_NEW_POST = re.compile(r"### Post (\d+) \(NEW[^#]*#(\w+) (LONG|SHORT|close)")


def commands_for(status):
    for number, coin, word in reversed(_NEW_POST.findall(status)):
        args = {"symbol": f"{coin}USDT", "note": f"Post {number}"}
        if word == "close":
            yield "close_position", args
        else:
            yield "open_position", args | {"position": word.lower(), "post_id": int(number)}


def first_status(body):
    """Of a request in any provider's form. None once the model has answered."""
    status, *later = (one for one in body.get("messages") or body["input"] if one.get("role") != "system")
    if later:
        return None
    content = status["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def follow_every_call(body):
    if (status := first_status(body)) is None:
        return say("Done.")
    commands = [call(tool, **args) for tool, args in commands_for(status)]
    return calls(*commands) if commands else say("Nothing to do.")
