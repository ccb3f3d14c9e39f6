"""Asks the model's server whether it takes the key, has the model, and will answer."""

import anthropic

from bot.settings import Settings, revealed
from bot.setup.findings import answered_within
from engine.errors import UserError
from engine.secrets import describe
from sessions.deciders.claude import refusal_words
from sessions.deciders.pool import NO_MODEL_KEY

_FIXES = {
    401: "The key is wrong or was revoked. Copy a current one from the provider's console into "
    "ANTHROPIC_API_KEY.",
    402: "The account has no credit. Add some in the provider's console.",
    403: "The key may not use this model, or this region is not served. Check it in the provider's console.",
}
_TRIAL_TOKENS = 16


class ModelDoubt(UserError):
    """The key was not refused, but something about the model needs the owner's attention."""


class ModelRetiring(ModelDoubt):
    """It still answers."""


async def check_model(settings: Settings, model: str, seconds: float) -> str:
    key = revealed(settings.anthropic_api_key)
    if key is None:
        raise UserError(NO_MODEL_KEY)
    client = anthropic.AsyncAnthropic(api_key=key, base_url=settings.anthropic_base_url, max_retries=0)
    place = "ANTHROPIC_BASE_URL" if settings.anthropic_base_url else "this machine's network"
    try:
        async with client, answered_within(seconds, "The model's server"):
            lifecycle = await _listed_lifecycle(client, model)
            if lifecycle != "retired":
                await _try_message(client, model)  # the list of models is shown to a key with no credit too
    except anthropic.NotFoundError as error:
        also = ", or correct ANTHROPIC_BASE_URL" if settings.anthropic_base_url else ""
        raise ModelDoubt(f"The server has no model {model}. Set `model` in agent.md{also}.") from error
    except anthropic.APIStatusError as error:
        said = refusal_words(error).rstrip(".") or "It gave no reason"
        # Anthropic reports an empty account as a bad request.
        fix = _FIXES.get(402 if "credit balance" in said.lower() else error.status_code)
        fix = fix or f"{said}. Try again later, or check {place}."
        raise UserError(f"The model's server answered {error.status_code}. {fix}") from error
    except (anthropic.APIError, ValueError) as error:
        cause = describe(error.__cause__ or error)
        raise UserError(f"The model's server cannot be used ({cause}). Check {place}.") from error
    if lifecycle in ("deprecated", "retired"):
        doubt = ModelRetiring if lifecycle == "deprecated" else ModelDoubt
        raise doubt(f"{model} is {lifecycle}. Set a newer `model` in agent.md.")
    return f"The key works, and {model} is available."


async def _listed_lifecycle(client: anthropic.AsyncAnthropic, model: str) -> str | None:
    """None where the list does not say: many servers speak /v1/messages alone."""
    try:
        listed = await client.models.retrieve(model)
    except (anthropic.APIStatusError, ValueError):
        return None
    return getattr(listed, "lifecycle", None)


async def _try_message(client: anthropic.AsyncAnthropic, model: str) -> None:
    reply = await client.messages.create(
        model=model, max_tokens=_TRIAL_TOKENS, messages=[{"role": "user", "content": "Say OK."}]
    )
    if not isinstance(getattr(reply, "content", None), list):
        raise ValueError("its reply is not the Messages API's")
