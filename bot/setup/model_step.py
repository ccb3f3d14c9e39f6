"""The step of `init` in which the owner chooses a model, and it is proved."""

from bot.settings import Settings
from bot.setup.answers import Answers
from bot.setup.findings import CHECK_SECONDS
from bot.setup.model_check import KeyRefused, ModelBlind, ModelDoubt, check_config
from bot.setup.terminal import Dialogue
from engine.errors import UserError
from sessions.agents.config import AgentConfig
from sessions.agents.file import validate_settings
from sessions.models.prices import price_text
from sessions.models.providers import OPENAI
from sessions.models.servers import ANTHROPIC, SERVICES, Service, checked_url

_LOCAL = "local"
_OLLAMA = "http://localhost:11434/v1"
_OTHERS = f"For another provider, type its name: {', '.join(SERVICES)}, or {_LOCAL} for a server of your own."
_LOCAL_SERVERS = (
    "Ollama is on port 11434, llama.cpp on 8080 and vLLM on 8000. Give it a context of 32,000 tokens or more."
)


class _Named(Exception):
    """A provider's name, where Anthropic's key was asked for."""


class ModelStep:
    def __init__(self, answers: Answers, dialogue: Dialogue) -> None:
        self._answers = answers
        self._dialogue = dialogue
        self._tell = dialogue.tell
        self._chosen: dict[str, str] = {}
        self._is_proved = False

    async def choose(self) -> dict[str, str]:
        """The model's lines of agent.md."""
        self._tell(_OTHERS)
        while True:
            try:
                question = "Anthropic API key, a provider's name, or Enter for none"
                await self._answers.settle(
                    ANTHROPIC.key_name, question, self._try_claude, secret=True, optional=True
                )
                return {"decider": "claude" if self._answers.settings.anthropic_api_key else "rules"}
            except _Named as named:
                if await self._other(SERVICES.get(str(named))):
                    return self._chosen

    async def _try_claude(self, settings: Settings) -> str:
        typed = settings.anthropic_api_key.get_secret_value() if settings.anthropic_api_key else ""
        if typed.lower() in (*SERVICES, _LOCAL, "ollama", "llama.cpp", "vllm"):
            raise _Named(typed.lower())
        _check_not_the_token(settings, ANTHROPIC.key_name)
        try:
            works = await check_config(settings, AgentConfig(), CHECK_SECONDS)
        except ModelDoubt as doubt:
            return f"The key is kept. Warning: {doubt}"
        return f"{works} {price_text(AgentConfig())}"

    async def _other(self, service: Service | None) -> bool:
        """False when the owner goes back."""
        if service is None:
            server = {"model_url": self._local_url()}
        elif service.key_name == OPENAI.key_name:
            server = {}
        else:
            server = {"model_url": service.url, "model_key_name": service.key_name}
        while model := self._dialogue.ask(
            "The model's name, as its server lists it, or Enter to go back"
        ).strip():
            self._chosen = {"decider": OPENAI.name, "model": model, **server}
            if service is None:
                self._tell(await self._try_other(self._answers.settings, None))
            elif not await self._answers.settle(
                service.key_name,
                f"{service.title} API key, or Enter to go back",
                lambda settings: self._try_other(settings, service.key_name),
                secret=True,
                optional=True,
            ):
                return False
            if self._is_proved:
                if service and service != SERVICES["openrouter"]:  # which states each call's cost
                    self._ask_price()
                return True
        return False

    async def _try_other(self, settings: Settings, key_name: str | None) -> str:
        """Raises only for a key that is to be asked for again."""
        if key_name:
            _check_not_the_token(settings, key_name)
        try:
            said = await check_config(settings, validate_settings(dict(self._chosen)), CHECK_SECONDS)
        except UserError as error:
            if isinstance(error, KeyRefused) and key_name:
                raise
            if isinstance(error, ModelBlind) and "images" not in self._chosen:
                self._chosen["images"] = "false"
                self._tell("It reads no pictures, so it is tried with text alone.")
                return await self._try_other(settings, key_name)
            return str(error)
        self._is_proved = True
        return said

    def _local_url(self) -> str:
        self._tell(_LOCAL_SERVERS)
        while True:
            try:
                return checked_url(
                    self._dialogue.ask(f"Its address, or Enter for {_OLLAMA}").strip() or _OLLAMA
                )
            except ValueError as error:
                self._tell(f"Please {error}.")

    def _ask_price(self) -> None:
        question = "Its price in USD a million tokens, in and out, as `0.3 1.2`; or Enter if you do not know"
        while typed := self._dialogue.ask(question).split():
            prices = {"model_input_price": typed[0], "model_output_price": " ".join(typed[1:])}
            try:
                validate_settings(dict(prices))
            except UserError as error:
                self._tell(str(error))
            else:
                self._chosen |= prices
                break
        self._tell(price_text(validate_settings(dict(self._chosen))))


def _check_not_the_token(settings: Settings, key_name: str) -> None:
    if getattr(settings, key_name.lower()) == settings.telegram_bot_token:
        raise UserError("That is the bot's token, so it was not sent. Give the model's key.")
