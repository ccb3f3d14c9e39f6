import pytest

from bot.child_environment import claude_environment
from bot.settings import load_settings
from engine.errors import UserError
from engine.secrets import scrub
from sessions.agents.file import validate_settings
from sessions.deciders import DeciderError
from sessions.models.providers import provider_of, providers_in
from tests.bot.setup.rig import write_env
from tests.standins.messages_api import failure

KEYS = {
    "ANTHROPIC_API_KEY": "secret-of-anthropic",
    "OPENAI_API_KEY": "secret-of-openai",
    "OPENROUTER_API_KEY": "secret-of-openrouter",
    "CLAUDE_MODEL_KEY": "secret-of-my-server",
}
ELSEWHERE = "https://models.example/v1"  # never called


@pytest.mark.parametrize(
    "name",
    ["BINANCE_API_KEY", "TELEGRAM_BOT_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_ADMIN_KEY", "sk-pasted-here"],
)
def test_an_agent_cannot_name_a_secret_that_is_no_models_key(name):
    with pytest.raises(UserError, match="only a model's key") as refused:
        validate_settings({"model_key_name": name})
    assert name not in str(refused.value)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:1",
        "file:///a",
        "https://me:hunter2@a.example",
        "https://a.example?key=hunter2",
        "http://a:b",
    ],
)
def test_an_address_is_plain_and_a_wrong_one_is_not_quoted(url):
    with pytest.raises(UserError, match=r"^model_url: write the server's address"):
        validate_settings({"model_url": url})


@pytest.mark.parametrize(
    ("config", "sent"),
    [
        ({}, "OPENAI_API_KEY"),
        ({"model_url": ELSEWHERE}, None),
        ({"model_url": ELSEWHERE, "decider": "claude"}, None),
        ({"model_url": ELSEWHERE, "model_key_name": "claude_model_key"}, "CLAUDE_MODEL_KEY"),
        (
            {"model_url": "https://openrouter.ai/api/v1", "model_key_name": "OPENROUTER_API_KEY"},
            "OPENROUTER_API_KEY",
        ),
        ({"model_url": "https://api.openai.com/v1", "model_key_name": "OPENAI_API_KEY"}, "OPENAI_API_KEY"),
    ],
)
def test_a_server_gets_only_the_key_that_is_meant_for_it(config, sent):
    write_env(**KEYS)
    provider = provider_of(providers_in(load_settings()), validate_settings({"decider": "openai", **config}))
    assert (provider.key, provider.obstacle, provider.is_free) == (KEYS.get(sent), None, False)
    assert "secret-of" not in repr(provider)


@pytest.mark.parametrize(
    "config",
    [
        {"model_url": ELSEWHERE, "model_key_name": "OPENAI_API_KEY"},
        {"model_url": ELSEWHERE, "model_key_name": "ANTHROPIC_API_KEY", "decider": "claude"},
        {"model_url": "https://openrouter.ai.example/v1", "model_key_name": "OPENROUTER_API_KEY"},
        {"model_url": "http://openrouter.ai/api/v1", "model_key_name": "OPENROUTER_API_KEY"},
        {"model_url": "http://localhost:1/v1", "model_key_name": "ANTHROPIC_API_KEY"},
        {"model_key_name": "OPENROUTER_API_KEY"},
    ],
)
def test_a_providers_key_is_withheld_from_any_other_server_even_when_it_is_named(config):
    write_env(**KEYS)
    provider = provider_of(providers_in(load_settings()), validate_settings({"decider": "openai", **config}))
    assert provider.key is None
    with pytest.raises(UserError, match="is not this server's key"):
        provider.require_key()


@pytest.mark.parametrize(("kind", "decider"), [("ollama", "openai"), ("claude", "claude")])
async def test_nothing_of_the_environment_reaches_an_agents_own_server(desks, monkeypatch, kind, decider):
    ambient = dict.fromkeys(("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN"), "secret-of-mine")
    for prefix in ("OPENAI", "ANTHROPIC"):
        ambient[f"{prefix}_CUSTOM_HEADERS"] = "X-Gateway: secret-of-a\nauthorization: Bearer secret-of-b"
    for name, value in (KEYS | ambient).items():
        monkeypatch.setenv(name, value)
    api = await desks.server(kind)
    api.key = "none"
    bench = await desks.bench(load_settings(), decider=decider, model="claude-x", model_url=api.url)
    await bench.tick()
    assert len(api.headers) == 1 and "secret-of" not in str(api.headers)


async def test_a_named_key_is_sent_and_is_in_no_record_log_or_child(desks, monkeypatch):
    api = await desks.server("vllm")
    api.key = "secret-that-is-named"
    monkeypatch.setenv("CLAUDE_MODEL_KEY", api.key)
    monkeypatch.setenv("OPENAI_API_KEY", "secret-of-openai")
    bench = await desks.bench(load_settings(), model_url=api.url, model_key_name="CLAUDE_MODEL_KEY")
    bench.post(f"Someone posts {api.key}")
    api.script(failure(403, f"{api.key} may not"))
    with pytest.raises(DeciderError, match="403") as failed:
        await bench.tick()
    record = bench.workspace.model_calls.of_tick(1), bench.workspace.dumps.get(1), bench.db.events_after(0)
    assert "secret-" not in f"{failed.value} {record} {claude_environment()} {scrub('secret-of-openai')}"


async def test_a_named_key_that_is_missing_is_no_free_local_server(desks):
    api = await desks.server("vllm")
    bench = await desks.bench(desks.settings(), model_url=api.url, model_key_name="MY_MODEL_KEY")
    with pytest.raises(DeciderError, match="MY_MODEL_KEY is not set"):
        await bench.tick()
    assert api.requests == []
