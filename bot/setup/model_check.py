"""Asks the model's server whether it takes the key, has the model, and will answer."""

from bot.settings import Settings
from bot.setup.findings import answered_within
from engine.errors import UserError
from sessions.models.providers import CLAUDE, ModelError, Provider, providers_in

_FIXES = {
    401: "The key is wrong or was revoked. Copy a current one from the provider's console into {0.key_name}.",
    402: "The account has no credit. Add some in the provider's console.",
    403: "The key may not use this model, or this region is not served. Check it in the provider's console.",
}


class ModelDoubt(UserError):
    """The key was not refused, but something about the model needs the owner's attention."""


class ModelRetiring(ModelDoubt):
    """It still answers."""


async def check_model(settings: Settings, model: str, seconds: float, decider: str = CLAUDE.name) -> str:
    provider = providers_in(settings)[decider]
    provider.require_key()
    client = await provider.connect()
    try:
        async with answered_within(seconds, "The model's server"):
            lifecycle = await client.check(model)
    except ModelError as error:
        raise _explained(error, provider, model) from error
    finally:
        await client.close()
    if lifecycle in ("deprecated", "retired"):
        doubt = ModelRetiring if lifecycle == "deprecated" else ModelDoubt
        raise doubt(f"{model} is {lifecycle}. Set a newer `model` in agent.md.")
    return f"The key works, and {model} is available."


def _explained(error: ModelError, provider: Provider, model: str) -> UserError:
    place = provider.url_name if provider.url else "this machine's network"
    if error.status is None:
        return UserError(f"The model's server cannot be used ({error.said}). Check {place}.")
    if error.status == 404:
        also = f", or correct {provider.url_name}" if provider.url else ""
        return ModelDoubt(f"The server has no model {model}. Set `model` in agent.md{also}.")
    said = error.said.rstrip(".") or "It gave no reason"
    # Anthropic reports an empty account as a bad request.
    fix = _FIXES.get(402 if "credit balance" in said.lower() else error.status, "").format(provider)
    fix = fix or f"{said}. Try again later, or check {place}."
    return UserError(f"The model's server answered {error.status}. {fix}")
