"""A conversation in the form of Responses, the only one in which OpenAI's newer models reason with tools."""

from collections.abc import Iterator
from typing import Any

from sessions.models.chat_completions import arguments, data_url, split_usage
from sessions.models.prices import Usage
from sessions.models.providers import CUT_OFF, REFUSED, Content, Conversation, Reply, ToolRequest

PATH = "/responses"


def request(conversation: Conversation, limit: int) -> dict[str, Any]:
    config = conversation.config
    tools = [
        {"name": spec.name, "description": spec.description, "parameters": spec.input_schema}
        for spec in conversation.tools
    ]
    return {
        "model": config.model,
        "max_output_tokens": limit,
        **({"reasoning": {"effort": config.effort}} if config.effort else {}),
        # Nothing is kept there, so each recorded request is all that the model read.
        "store": False,
        "include": ["reasoning.encrypted_content"],
        # Strict is the default here, and would make every argument required.
        "tools": [{"type": "function", **tool, "strict": False} for tool in tools],
        "instructions": conversation.system_prompt,
        "input": list(_items(conversation)),
    }


def read(body: Any) -> Reply:
    items, reason = body["output"], (body.get("incomplete_details") or {}).get("reason")
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
        return Reply(problem=REFUSED, refused=True)
    if reason == "max_output_tokens" or any(item.get("status") == "incomplete" for item in items):
        return Reply(problem=f"{CUT_OFF}. Raise model_max_tokens")
    if body["status"] != "completed":
        return Reply(problem=f"The model's reply ended with {reason or body['status']!r}")
    text = [str(part["text"]) for part in parts if part["type"] == "output_text"]
    thinking = [str(part["text"]) for item in items for part in item.get("summary") or ()]
    requests = [
        ToolRequest(item["call_id"], str(item["name"]), arguments(item.get("arguments")))
        for item in items
        if item["type"] == "function_call"
    ]
    return Reply(items, text, thinking, requests)


def usage(body: Any) -> Usage:
    stated = body["usage"]
    details = stated.get("input_tokens_details") or {}
    return split_usage(int(stated["input_tokens"]), int(stated["output_tokens"]), details)


def _items(conversation: Conversation) -> Iterator[Any]:
    yield {"role": "user", "content": _parts(conversation.status)}
    for reply in conversation.replies:
        yield from reply.message
        for one in reply.requests:
            output = one.result[0] if len(one.result) == 1 else _parts(one.result)
            yield {"type": "function_call_output", "call_id": one.id, "output": output}


def _parts(content: Content) -> list[dict[str, Any]]:
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "detail": "auto", "image_url": data_url(part)}
        for part in content
    ]
