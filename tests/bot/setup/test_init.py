import asyncio
import os
import pty
import re

import pytest
from aiohttp import web

from bot.settings import load_settings, revealed
from bot.setup.wizard import FIRST_AGENT, Wizard
from engine.errors import UserError
from sessions.agents.file import read_agent
from tests.bot.setup.rig import OWNER, Interrupted, Person, init_and_pair, write_env
from tests.rigs import RunningDesk, home, spawn, write_agent
from tests.standins.serving import serve
from tests.waiting import eventually


def first_agent():
    return read_agent(home().agent_file(FIRST_AGENT), FIRST_AGENT, load_settings().defaults)


async def test_a_new_owner_ends_with_private_settings_a_paper_agent_and_a_pairing(services):
    services.bot.channel(username="calls")
    person = Person(services.bot.token, services.model.key, "", "https://t.me/Calls")
    await init_and_pair(services, person)
    settings, agent = load_settings(), first_agent()
    assert revealed(settings.telegram_bot_token) == services.bot.token
    assert revealed(settings.anthropic_api_key) == services.model.key
    assert (settings.telegram_admin_ids, settings.defaults.channels) == ((OWNER,), ())
    assert (agent.config.mode, agent.config.decider, agent.channels) == ("paper", "claude", ("@calls",))
    config = agent.config
    assert (config.levels, config.market, config.risk_per_trade) == ("posted", "futures", "1%")
    assert (config.symbols, agent.symbols) == ("all", ())
    assert "CC_SYMBOL_LIST" not in (home().root / ".env").read_text()
    assert (home().root / ".env").stat().st_mode & 0o777 == 0o600
    assert person.hidden == [services.bot.token, services.model.key]
    assert "It made a tool call." in person.screen and len(services.model.requests) == 2


async def test_each_refused_answer_is_asked_again_with_its_cause(services):
    write_env(TELEGRAM_ADMIN_IDS=OWNER)
    services.bot.channel(-1001, "theirs", admin=False)
    services.bot.channel(-1002, "mine")
    tokens = ["no-colon-in-it", "4242:revoked-long-ago", f" “{services.bot.token}” "]
    keys = ["sk-ant-wrong-key", services.model.key]
    person = Person(*tokens, *keys, "abc", "", "Crypto Calls", "@theirs", "@mine")
    await Wizard(person).init()
    for cause in ("copy the whole token", "refuses the token", "401", "integer", "title", "not an admin"):
        assert cause in person.screen
    assert not [secret for secret in (*tokens, *keys) if secret in person.screen]
    assert first_agent().channels == ("@mine",)


async def test_answers_piped_a_second_time_never_take_the_bot_token_to_the_model(services):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER)
    services.model.key = services.bot.token  # like a local server, it would take that for a key
    person = Person(services.bot.token, "")
    await Wizard(person).init()
    assert "That is the bot's token" in person.screen
    assert load_settings().anthropic_api_key is None


async def test_with_no_key_and_no_channel_the_agent_uses_rules_and_needs_a_source(services):
    write_env(TELEGRAM_ADMIN_IDS=OWNER)
    await Wizard(Person(services.bot.token, "", "", "")).init()
    assert (first_agent().config.decider, first_agent().require_source) == ("rules", True)


async def test_a_second_run_changes_nothing_that_was_there(services):
    path = write_env("# mine\nOTHER=1\n", TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER)
    agent = write_agent()
    path.chmod(0o644)
    before = path.read_text(), agent.read_text()
    await Wizard(Person()).init()
    assert (path.read_text(), agent.read_text()) == before
    assert (home().agent_names(), path.stat().st_mode & 0o777) == (["alpha"], 0o600)
    assert services.bot.calls_to("getUpdates") == []


@pytest.mark.parametrize("ending", [Interrupted(), EOFError()])
async def test_an_interrupted_run_goes_on_where_it_stopped(services, ending):
    write_env(TELEGRAM_ADMIN_IDS=OWNER)
    account = services.telegram.account
    with pytest.raises(type(ending)):
        await Wizard(Person(services.bot.token, services.model.key, account.api_id, ending)).init()
    await Wizard(Person(account.api_hash, "skip", "")).init()
    assert load_settings().cc_telegram_api_id == account.api_id
    assert first_agent().config.decider == "claude"


async def test_an_api_id_whose_hash_is_skipped_does_not_keep_the_desk_from_starting(services):
    write_env(TELEGRAM_ADMIN_IDS=OWNER)
    await Wizard(Person(services.bot.token, "", "12345", "", "")).init()
    assert load_settings().cc_telegram_api_id is None


async def test_input_that_ends_after_a_refused_key_is_not_taken_for_no_key(services):
    with pytest.raises(EOFError):
        await Wizard(Person(services.bot.token, "sk-ant-wrong-key")).init()
    assert home().agent_names() == []


async def test_the_environment_is_used_and_checked_and_an_override_is_named(services, monkeypatch):
    path = write_env(TELEGRAM_ADMIN_IDS=OWNER)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "4242:revoked-long-ago")
    monkeypatch.setenv("ANTHROPIC_API_KEY", services.model.key)
    person = Person(services.bot.token)
    await Wizard(person).init()
    assert f"TELEGRAM_BOT_TOKEN is saved in {path}, but the value in the environment" in person.screen
    assert "The key works" in person.screen
    assert services.model.key not in path.read_text()


async def test_a_model_server_with_no_list_of_models_is_sent_one_short_message(services, monkeypatch):
    app = web.Application()
    app.router.add_post("/v1/messages", services.model._messages)
    runner, url = await serve(app)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{url}/v1")
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER)
    person = Person("sk-ant-wrong-key", services.model.key)
    await Wizard(person).init()
    await runner.cleanup()
    assert "answered 401" in person.screen
    assert "The key works" in person.screen


async def test_the_login_follows_the_warning_and_then_checks_the_channel(services):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER)
    account = services.telegram.account
    services.telegram.add_channel("theirs", title="Their Calls")
    wrong, right = (account.api_id, "f" * 32), (account.api_id, account.api_hash)
    person = Person("", *wrong, account.phone, *right, account.code, "@nowhere", "@theirs")
    await Wizard(person).init()
    order = ("can ban", "API id", "Telegram refuses", "Logged in as", "no channel at @nowhere", "Their Calls")
    assert sorted(order, key=person.screen.index) == list(order)
    assert revealed(load_settings().cc_telegram_api_hash) == account.api_hash
    again = Person("")
    await Wizard(again).init()
    assert "Logged in as Test Owner" in again.screen


async def test_login_asks_for_the_keys_shows_a_qr_code_and_takes_the_password(services):
    account = services.telegram.account
    account.password = " two words "
    person = Person(account.api_id, account.api_hash, account.password)
    running = asyncio.create_task(Wizard(person).login(None))
    await eventually(lambda: person.qr_codes)
    services.telegram.scan_qr()
    await running
    assert person.qr_codes[0].startswith("tg://login?token=")
    assert account.logged_in
    assert person.hidden == [account.api_hash, account.password]


async def test_a_running_desk_keeps_its_login_and_its_polling(services):
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token)
    async with RunningDesk():
        with pytest.raises(UserError, match="holds the login"):
            await Wizard(Person()).login(None)
        with pytest.raises(UserError, match="Stop it, and run this again to pair"):
            await Wizard(Person()).init()
    assert services.bot.calls_to("getUpdates") == services.telegram.requests == []


async def test_in_a_terminal_a_secret_is_not_echoed_and_the_end_of_input_stops(services):
    ours, theirs = pty.openpty()
    screen = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 4096)))
    process = await spawn("init", stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    try:
        for count, typed in enumerate((b"my-secret-typo\n", b"\x04"), 1):
            await eventually(lambda count=count: screen.count(b"(hidden): ") == count, 90)
            os.write(ours, typed)
        assert await process.wait() == 130
        await eventually(lambda: re.search(rb"Run `signaldesk init` again", screen))
    finally:
        if process.returncode is None:
            process.kill()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
    assert b"my-secret-typo" not in screen


async def test_a_model_key_with_no_credit_is_not_saved_and_exchange_keys_are_tried(services):
    keys = {"BINANCE_API_KEY": "a-revoked-key", "BINANCE_API_SECRET": "its-old-secret"}
    write_env(TELEGRAM_BOT_TOKEN=services.bot.token, TELEGRAM_ADMIN_IDS=OWNER, **keys)
    services.model.has_credit = False
    person = Person(services.model.key, "")
    await Wizard(person).init()
    assert "has no credit" in person.screen and load_settings().anthropic_api_key is None
    assert "Warning: Binance live keys" in person.screen
