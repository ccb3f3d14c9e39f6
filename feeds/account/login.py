"""Logs the account in, by QR code or by phone."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from telethon import TelegramClient, errors, utils

from feeds.account.link import REQUEST_SECONDS, FloodWait, Link, LoggedOut, Unreachable
from feeds.errors import FeedError

_TRIES = 3
_QR_CODES = 10
_QR_SECONDS = 30  # Telegram's own limit. The expiry that it sends is no use where the clock is off.
_AGAIN = "Run `signaldesk login` again."
_BAD_PHONE = "Telegram has no account with that phone number. Write it with its country code, as +15550100."
_REFUSALS = {
    errors.ApiIdInvalidError: "Telegram refuses CC_TELEGRAM_API_ID and CC_TELEGRAM_API_HASH. "
    "Copy both from my.telegram.org.",
    errors.PhoneNumberInvalidError: _BAD_PHONE,
    errors.PhoneNumberUnoccupiedError: _BAD_PHONE,
    errors.PhoneNumberBannedError: "Telegram has banned that phone number. Use another account.",
    errors.PhoneCodeExpiredError: f"The code has expired, as it does at once if sent in a chat. {_AGAIN}",
}


class LoginPrompts(Protocol):
    """The questions may block: Telethon reconnects if the line drops meanwhile."""

    def show_qr(self, url: str) -> None: ...
    def ask_code(self) -> str: ...
    def ask_password(self) -> str: ...
    def tell(self, text: str) -> None: ...


async def log_in(
    client: TelegramClient, prompts: LoginPrompts, *, phone: str | None, qr_seconds: float = _QR_SECONDS
) -> str:
    """Returns the account's name, at once if it is logged in already. Leaves the client disconnected."""
    try:
        user = await _current_user(client)
        if user is None:
            try:
                if phone is None:
                    user = await _by_qr(client, prompts, qr_seconds)
                else:
                    user = await _by_phone(client, prompts, phone)
            except errors.SessionPasswordNeededError:
                user = await _answer(
                    prompts, "password", prompts.ask_password, lambda text: client.sign_in(password=text)
                )
    except errors.FloodWaitError as error:
        raise FloodWait(error.seconds) from error
    except errors.RPCError as error:
        raise FeedError(_REFUSALS.get(type(error), f"Telegram refused the login: {error}")) from error
    except (OSError, asyncio.IncompleteReadError) as error:
        raise Unreachable(f"The login was cut off. Check this machine's network. {_AGAIN}") from error
    finally:
        await client.disconnect()
    return str(utils.get_display_name(user))


async def _current_user(client: TelegramClient) -> Any:
    link = Link(client)
    try:
        await link.open()
    except LoggedOut as error:
        if error.key_is_dead:
            await client.disconnect()
            client.session.auth_key.key = None  # the sender shares this object, and makes a new key
            await link.connect()
        return None
    return await link.attempt("me", client.get_me)


async def _by_qr(client: TelegramClient, prompts: LoginPrompts, qr_seconds: float) -> Any:
    for shown in range(_QR_CODES):
        qr = await asyncio.wait_for(client.qr_login(), REQUEST_SECONDS)
        # A scan just as the last code ran out makes this answer the success itself.
        if shown and (user := await asyncio.wait_for(client.get_me(), REQUEST_SECONDS)):
            return user
        prompts.show_qr(qr.url)
        try:
            return await asyncio.wait_for(qr.wait(qr_seconds), qr_seconds + REQUEST_SECONDS)
        except TimeoutError:
            prompts.tell("That QR code has expired.")
    raise FeedError(f"No QR code was scanned. {_AGAIN}")


async def _by_phone(client: TelegramClient, prompts: LoginPrompts, written: str) -> Any:
    phone = utils.parse_phone(written.replace(".", ""))
    if not phone:
        raise FeedError(_BAD_PHONE)
    await asyncio.wait_for(client.send_code_request(phone), REQUEST_SECONDS)
    prompts.tell("Telegram has sent a code. Type it here, and never into a chat.")
    sign_in = partial(client.sign_in, phone)
    return await _answer(prompts, "code", lambda: re.sub(r"[\s-]", "", prompts.ask_code()), sign_in)


async def _answer(
    prompts: LoginPrompts, what: str, ask: Callable[[], str], send: Callable[[str], Awaitable[Any]]
) -> Any:
    for _ in range(_TRIES):
        # Given nothing, Telethon would ask Telegram for another code.
        if not (answer := ask()):
            prompts.tell(f"The {what} cannot be empty.")
            continue
        try:
            return await asyncio.wait_for(send(answer), REQUEST_SECONDS)
        except (errors.PhoneCodeInvalidError, errors.PasswordHashInvalidError):
            prompts.tell(f"That {what} is wrong.")
    raise FeedError(f"The {what} was wrong {_TRIES} times. {_AGAIN}")
