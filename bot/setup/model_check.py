"""Asks the model's server whether it takes the key, has the model, and makes a real tool call."""

from dataclasses import replace
from io import BytesIO

from bot.settings import Settings
from bot.setup.findings import answered_within
from engine.errors import UserError
from sessions.agents.config import AgentConfig, Definition
from sessions.deciders.model import NO_PICTURES
from sessions.models.providers import (
    CLAUDE,
    Content,
    Conversation,
    ModelClient,
    ModelError,
    Provider,
    provider_of,
    providers_in,
)
from sessions.toolbox.specs import CHANNEL_TOOLS

_FIXES = {
    401: "The key is wrong or was revoked. Copy a current one from the provider's console into {0.key_name}.",
    402: "The account has no credit. Add some in the provider's console.",
    403: "The key may not use this model, or this region is not served. Check it in the provider's console.",
}
_NO_CREDIT = ("credit balance", "current quota")  # Anthropic's 400, and OpenAI's 429
_PROMPT = "This is a test of your tools. Call get_status once. When it has answered, say OK."
_ASK = "Call the get_status tool now."
_TRIAL_TOKENS = 2000


class ModelDoubt(UserError):
    """The key was not refused, but something about the model needs the owner's attention."""


class ModelRetiring(ModelDoubt):
    """It still answers."""


class ModelUnproven(ModelDoubt):
    """It answered without the tool call, as Claude may, and Claude is known to make them."""


class KeyRefused(UserError):
    """Another key might do."""


class ModelBlind(UserError):
    """It takes no pictures."""


async def check_model(settings: Settings, model: str, seconds: float, decider: str = CLAUDE.name) -> str:
    return await check_config(
        settings, AgentConfig.model_validate({"decider": decider, "model": model}), seconds
    )


async def check_config(settings: Settings, config: AgentConfig, seconds: float) -> str:
    """With the agent's own server, key, effort and pictures."""
    provider, model = provider_of(providers_in(settings), config), config.model
    provider.require_key()
    if provider.is_free:  # it may have to load the model first
        seconds = max(seconds, float(config.tick_timeout_seconds))
    client = await provider.connect()
    try:
        async with answered_within(seconds, "The model's server"):
            lifecycle = await client.lifecycle(model)
            problem = None if lifecycle == "retired" else await _trial(client, config)
    except ModelError as error:
        raise _explained(error, provider, model) from error
    finally:
        await client.close()
    if lifecycle in ("deprecated", "retired"):
        doubt = ModelRetiring if lifecycle == "deprecated" else ModelDoubt
        raise doubt(f"{model} is {lifecycle}. Set a newer `model` in agent.md.")
    works = f"The key works, and {model} is available." if provider.key else f"{model} is available."
    if problem:
        is_claude = provider.name == CLAUDE.name and model.startswith("claude-")
        raise (ModelUnproven if is_claude else UserError)(f"{works} {problem}.")
    return f"{works} It made a tool call."


async def _trial(client: ModelClient, config: AgentConfig) -> str | None:
    """What went wrong. The second round shows that the server takes its own reply back."""
    config = config.model_copy(update={"model_max_tokens": config.model_max_tokens or _TRIAL_TOKENS})
    status: Content = [_ASK, _picture()] if config.images else [_ASK]
    conversation = Conversation(Definition("trial", config, ""), None, _PROMPT, CHANNEL_TOOLS, status)
    reply = await client.ask(conversation)
    if reply.problem:
        return reply.problem
    if not any(one.name == spec.name for one in reply.requests for spec in CHANNEL_TOOLS):
        return "It made no tool call when asked. An agent needs a model, and a server, that can use tools"
    answered = [replace(one, result=["All is well."]) for one in reply.requests]
    conversation.replies.append(replace(reply, requests=answered))
    await client.ask(conversation)
    return None


def _picture() -> bytes:
    from PIL import Image

    Image.new("RGB", (64, 64), "white").save(output := BytesIO(), "PNG")
    return output.getvalue()


def _explained(error: ModelError, provider: Provider, model: str) -> UserError:
    place = provider.url_name if provider.url else "this machine's network"
    said = error.said.rstrip(".") or "It gave no reason"
    if error.overflow:
        return UserError(f"The model's context is too small ({said}). Give the server 32,000 tokens or more.")
    if error.status is None:
        return UserError(f"The model's server cannot be used ({said}). Check {place}.")
    if error.status not in _FIXES and NO_PICTURES.search(said.replace(model, "")):
        return ModelBlind(f"{model} reads no pictures ({said}). Set `images: false` in agent.md.")
    if error.status == 404:
        also = f", or correct {provider.url_name}" if provider.url else ""
        return ModelDoubt(f"The server has no model {model}. Set `model` in agent.md{also}.")
    is_spent = any(words in said.lower() for words in _NO_CREDIT)
    fix = _FIXES.get(402 if is_spent else error.status, "").format(provider)
    fix = fix or f"{said}. Try again later, or check {place}."
    kind = KeyRefused if error.status == 401 or "api key" in said.lower() else UserError  # Gemini says 400
    return kind(f"The model's server answered {error.status}. {fix}")
