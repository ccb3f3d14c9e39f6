from dataclasses import replace

import pytest

from bot.settings import load_settings
from bot.setup.answers import Answers
from bot.setup.doctor import _Doctor
from bot.setup.local_checks import read_agents
from bot.setup.model_step import ModelStep
from bot.setup.wizard import FIRST_AGENT, Wizard
from sessions.agents.file import agent_in_home
from sessions.models.servers import SERVICES
from tests.bot.setup.rig import OWNER, Person, write_env
from tests.rigs import home, write_agent
from tests.standins.chat_api import ChatApi
from tests.standins.messages_api import say


async def test_a_local_server_is_proved_and_written_into_the_first_agent(services, monkeypatch):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER)
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another")
    async with ChatApi("ollama") as api:
        api.reads_pictures = False
        api.script(say("I have no tools."))
        person = Person("local", "no address", f"{api.url}/chat/completions", "tiny", "qwen3:8b", "", "")
        await Wizard(person).init()
    config = agent_in_home(home(), FIRST_AGENT, load_settings().defaults).config
    assert (config.decider, config.model, config.model_url, config.images) == (
        "openai",
        "qwen3:8b",
        api.url,
        False,
    )
    assert "made no tool call" in person.screen and "It made a tool call." in person.screen
    assert api.requests[-1]["messages"][-1]["role"] == "tool" and "meant-for" not in str(api.headers)
    assert load_settings().anthropic_api_key is None


async def test_a_providers_key_is_asked_for_until_it_works_and_saved_under_its_own_name(monkeypatch):
    async with ChatApi("deepseek") as api:
        monkeypatch.setitem(SERVICES, "deepseek", replace(SERVICES["deepseek"], url=api.url))
        person = Person("DeepSeek", "deepseek-flash", "a-wrong-key", api.key, "cheap", "0.3 1.2")
        chosen = await ModelStep(Answers(person), person).choose()
    assert (chosen["model_key_name"], chosen["model_output_price"]) == ("DEEPSEEK_API_KEY", "1.2")
    assert f"DEEPSEEK_API_KEY={api.key}" in home().env_file.read_text()
    assert "401" in person.screen and api.key in person.hidden and api.key not in person.screen


async def test_the_owner_can_go_back_to_the_rules():
    person = Person("gemini", "", "")
    assert await ModelStep(Answers(person), person).choose() == {"decider": "rules"}


@pytest.mark.parametrize(("calls_tools", "statuses"), [(True, ["ok", "ok"]), (False, ["fail", "warn"])])
async def test_doctor_proves_a_tool_call_by_the_model_and_by_its_fallback(services, calls_tools, statuses):
    write_env(ANTHROPIC_API_KEY=services.model.key)
    async with ChatApi("vllm") as api:
        if not calls_tools:
            api.default = services.model.default = say("OK")
        write_agent(decider="openai", model="qwen", model_url=api.url, fallback_model="claude-haiku-4-5")
        agents, (described,) = read_agents(load_settings())
        found = await _Doctor(load_settings(), agents, 15).models()
    assert [one.name for one in found] == ["model of alpha", "fallback model of alpha"]
    assert [one.status for one in found] == statuses and "costs nothing" in described.message
