"""Where model servers are, and which key may go to which. An agent.md can come from a stranger."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class Service:
    title: str
    url: str
    key_name: str


ANTHROPIC = Service("Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
# These speak Chat Completions.
SERVICES = {
    "openai": Service("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": Service("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": Service("DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "gemini": Service("Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
}
OWNERS = {service.key_name: service for service in (ANTHROPIC, *SERVICES.values())}
# The name itself must say that the key is a model's: no list could hold every other secret of a machine.
_OWN_KEY = re.compile(r"([A-Z0-9]+_)*(MODEL|LLM|VLLM|OLLAMA)(_API)?_KEY")


def is_model_key(name: str) -> bool:
    return name in OWNERS or bool(_OWN_KEY.fullmatch(name))


def checked_key_name(name: str) -> str:
    if not is_model_key(name.upper()):
        raise ValueError(
            f"only a model's key can be sent. Write {', '.join(OWNERS)}, "
            "or a name that ends in _MODEL_KEY, and put the key itself in .env"
        )
    return name.upper()


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[\w.:/\[\]~%-]+", url, re.ASCII):
        raise ValueError("write the server's address, as http://localhost:11434/v1, with no password or ?")
    return api_root(url)


def api_root(url: str) -> str:
    """Providers' pages often give the address of the call itself."""
    return url.rstrip("/").removesuffix("/chat/completions")


def same_server(one: str, other: str) -> bool:
    return urlsplit(one)[:2] == urlsplit(other)[:2]


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(url: str) -> bool:
    """On this machine, or on the owner's own network."""
    host = urlsplit(url).hostname or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".internal", ".home.arpa"))
