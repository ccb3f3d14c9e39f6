"""`init` and `login`. Each client library is imported at its step, so the first question comes at once."""

import asyncio

from bot.settings import Settings, load_settings
from bot.setup.answers import Answers
from bot.setup.findings import CHECK_SECONDS
from bot.setup.running_desk import desk_health
from bot.setup.terminal import Dialogue
from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from feeds.references import channel_reference
from sessions.agents.file import validate_settings
from sessions.templates import create_agent

FIRST_AGENT = "follower"
PAIRING_SECONDS = 600.0
LOGIN_WARNING = """\
Before you log in:
- This uses an unofficial client on your own account. Telegram can ban an account for that.
- Telegram's API terms restrict passing its content to AI systems, which an agent with a model does.
- This login has only been tested against a stand-in, never against Telegram itself.
A public channel needs no login: its web preview is read every half minute.
Nor does a channel in which your bot is an admin."""
_FIRST_AGENT_DOES = "It follows calls as posted, on futures, and risks 1% of its paper capital on each."
_API_KEYS = "The API id and hash are at https://my.telegram.org, under API development tools."


class Wizard:
    def __init__(self, dialogue: Dialogue, *, pairing_seconds: float = PAIRING_SECONDS) -> None:
        self._dialogue = dialogue
        self._tell = dialogue.tell
        self._pairing_seconds = pairing_seconds
        self._answers = Answers(dialogue)
        self._logged_in = False

    async def init(self, *, pair_again: bool = False, exchange: str | None = None) -> None:
        answers, exchange = self._answers, exchange and validate_settings({"exchange": exchange}).exchange
        self._tell(f"Setting up {answers.home.root}. Answers are saved as you go, so Ctrl-C is safe.")
        running = await self._desk_runs()
        self._tell(
            "\n1. Your bot. In Telegram, send /newbot to @BotFather, and copy the token that it gives."
        )
        await answers.settle("TELEGRAM_BOT_TOKEN", "Bot token", _check_token, secret=True)
        self._tell("\n2. The model. With no key, built-in rules read plainly structured calls, at no cost.")
        from bot.setup.model_step import ModelStep

        model = await ModelStep(answers, self._dialogue).choose()
        self._tell("\n3. Your Telegram account, for private channels, groups and speed. This is optional.")
        if running:
            self._tell("The running desk holds the login. To log in, stop it and run `signaldesk login`.")
        else:
            await self._account_step()
        self._tell("\n4. A first agent. It trades on paper.")
        await self._agent_step(model, exchange)
        self._tell("\n5. You. Only paired accounts can use the bot.")
        await self._pairing_step(pair_again)
        # A bad value that was left in place would keep the desk from starting.
        await self._try_exchange_keys(load_settings())
        self._tell(f"\nDone. The settings are in {answers.path}.")
        if outside := answers.from_environment:
            self._tell(f"These come from the environment and were not saved there: {', '.join(outside)}.")
        start = "restart the desk" if running else "start the desk with `signaldesk run`"
        self._tell(f"Now {start}, and send /agent to your bot. `signaldesk doctor` checks everything.")

    async def login(self, phone: str | None) -> None:
        if await self._desk_runs():
            raise UserError("The running desk holds the login. Stop it, log in, and start it again.")
        await self._api_keys(optional=False)
        await self._log_in(phone, optional=False)

    async def _try_exchange_keys(self, settings: Settings) -> None:
        from bot.setup.exchange_checks import check_keys
        from bot.setup.local_checks import read_agents

        accounts = [agent.account() for agent in read_agents(settings)[0]]
        for name, exchange in EXCHANGES.items():
            for found in await check_keys(settings, accounts, CHECK_SECONDS, name):
                lead = "" if found.status == "ok" else "Warning: "
                self._tell(f"\n{lead}{exchange.title} {found.name.removeprefix(f'{name} ')}: {found.message}")

    async def _desk_runs(self) -> bool:
        return await asyncio.to_thread(desk_health, self._answers.home, CHECK_SECONDS) is not None

    async def _account_step(self) -> None:
        had_login = self._answers.home.telegram_session.exists()
        self._tell(LOGIN_WARNING)
        if not await self._api_keys(optional=True) or (had_login and await self._login_holds()):
            return None
        while True:
            try:
                typed = self._dialogue.ask("Your phone number, or Enter for a QR code, or `skip`").strip()
            except EOFError:
                typed = "skip"
            if typed.lower() == "skip":
                return self._tell("Skipped. Run `signaldesk login` when you want to.")
            try:
                return await self._log_in(typed or None, optional=True)
            except UserError as error:
                self._tell(str(error))

    async def _api_keys(self, *, optional: bool, afresh: bool = False) -> bool:
        answers, skip = self._answers, ", or Enter to skip" if optional else ""
        keys = {"CC_TELEGRAM_API_ID": "API id", "CC_TELEGRAM_API_HASH": "API hash"}
        if afresh or keys.keys() - answers.written.keys():
            self._tell(_API_KEYS)
        for key, name in keys.items():
            secret = key.endswith("HASH")
            if not await answers.settle(key, name + skip, secret=secret, optional=optional, afresh=afresh):
                if secret and answers.input_ended:
                    raise EOFError
                # Half a pair, or a bad one, would keep the desk from starting.
                for left in keys.keys() & answers.written.keys():
                    answers.save(left, "")
                return False
        return True

    async def _login_holds(self) -> bool:
        from bot.setup.account import open_account

        try:
            async with open_account(self._answers.settings, (), CHECK_SECONDS) as account:
                self._tell(f"Logged in as {account.name}.")
                self._logged_in = True
        except UserError as error:
            self._tell(str(error))
        return self._logged_in

    async def _log_in(self, phone: str | None, *, optional: bool) -> None:
        from bot.setup.account import KeysRefused, log_account_in

        while not self._logged_in:
            try:
                self._tell(await log_account_in(self._answers.settings, self._dialogue, phone))
                self._logged_in = True
            except KeysRefused as error:
                self._tell(str(error))
                if not await self._api_keys(optional=optional, afresh=True):
                    return

    async def _agent_step(self, model: dict[str, str], exchange: str | None) -> None:
        answers = self._answers
        if names := answers.home.agent_names():
            if "model" in model:
                lines = "".join(f"\n  {key}: {value}" for key, value in model.items())
                self._tell(f"To give an agent this model, put these lines in its agent.md:{lines}")
            move = f" To move one, set `exchange: {exchange}` in its agent.md." if exchange else ""
            return self._tell(f"Keeping your agents as they are: {', '.join(names)}.{move}")
        question = "A channel to follow (@name or link), or Enter to choose later"
        # The answer goes to the agent alone: as a setting, every later agent would follow it too.
        await answers.settle("CC_TELEGRAM_CHANNEL", question, self._check_channels, optional=True, keep=False)
        settings = answers.settings
        channels, decider = settings.defaults.channels, model["decider"]
        exchange = await self._serving(exchange or DEFAULT_EXCHANGE, is_chosen=bool(exchange))
        path = create_agent(
            answers.home, settings.defaults, FIRST_AGENT, channels=channels, exchange=exchange, settings=model
        )
        later = "" if channels else " It opens nothing until you give it a channel."
        return self._tell(f"Wrote {path}, with the `{decider}` decider.{later}\n{_FIRST_AGENT_DOES}")

    async def _serving(self, exchange: str, *, is_chosen: bool) -> str:
        """Another, where the default one refuses this region. The owner's own choice stands."""
        from bot.regions import answering, failure_at, is_region_block, way_round

        settings, title = self._answers.settings, EXCHANGES[exchange].title
        failure = await failure_at(settings, EXCHANGES[exchange])
        if failure is None or not is_region_block(failure):
            return exchange
        if not is_chosen and (others := await answering(settings, exchange)):
            self._tell(f"{title} does not serve this region, so the agent takes {others[0].title}'s prices.")
            return others[0].name
        self._tell(f"Warning: {failure} {await way_round(settings, exchange)}")
        return exchange

    async def _check_channels(self, settings: Settings) -> str:
        from bot.setup.preview_check import check_without_login

        references = list(map(channel_reference, settings.defaults.channels))
        if not self._logged_in:
            return "\n".join([await check_without_login(settings, one, CHECK_SECONDS) for one in references])
        from bot.setup.account import open_account

        async with open_account(settings, references, CHECK_SECONDS) as account:
            return "\n".join([await account.check_channel(one) for one in references])

    async def _pairing_step(self, again: bool) -> None:
        from bot.setup.bot_checks import check_admin
        from bot.setup.pairing import pair

        settings = self._answers.settings
        admins = settings.telegram_admin_ids
        for admin in admins:
            try:
                self._tell(await check_admin(settings, admin, CHECK_SECONDS))
            except UserError as error:
                self._tell(f"Warning: {error}")

        def save(owner: int) -> None:
            self._answers.save("TELEGRAM_ADMIN_IDS", ",".join(map(str, dict.fromkeys((*admins, owner)))))

        if again or not admins:
            await pair(settings, self._dialogue, save, self._pairing_seconds)


async def _check_token(settings: Settings) -> str:
    from bot.setup.bot_checks import check_token

    return await check_token(settings, CHECK_SECONDS)
