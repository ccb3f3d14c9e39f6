"""What a button carries, in at most 64 bytes."""

import hashlib

from aiogram.filters.callback_data import CallbackData

from bot.service.chat.buttons import Button
from bot.service.confirm_tokens import ConfirmTokens

# The taps that are commands too, with an agent's name or a trade's id after them.
_TYPED = ("close", "approve", "skip", "pause", "stop")


class MenuTap(CallbackData, prefix="m"):
    do: str
    item: str = ""
    page: int = 0


class AgentTap(CallbackData, prefix="a"):
    do: str
    agent: str  # a handle
    item: str = ""
    page: int = 0


class TradeTap(CallbackData, prefix="t"):
    do: str
    trade: str


class OfferTap(CallbackData, prefix="o"):
    token: str


class ConfirmButtons(ConfirmTokens):
    """Telegram does not say when a button was tapped, so one that can add risk carries a token."""

    def button(self, label: str, action: str, agent: str, /, **args: object) -> Button:
        return Button(label, OfferTap(token=self.issue(action, agent, **args)).pack())


def handle(name: str) -> str:
    """Stands for a name, which can be longer than a button's data."""
    return hashlib.sha256(name.encode()).hexdigest()[:10]


def menu_button(label: str, do: str, item: str = "", page: int = 0) -> Button:
    return Button(label, MenuTap(do=do, item=item, page=page).pack())


def agent_button(label: str, do: str, name: str, item: str | int = "", page: int = 0) -> Button:
    tap = AgentTap(do=do, agent=handle(name), item=str(item), page=page)
    return Button(label, tap.pack(), _typed(do, name))


def trade_button(label: str, do: str, trade_id: str) -> Button:
    return Button(label, TradeTap(do=do, trade=trade_id).pack(), _typed(do, trade_id))


def proposal_button(do: str, trade_id: str, number: int) -> Button:
    """It names the one follow-up that it answers."""
    subject = f"{trade_id} {number}"
    return Button(do.capitalize(), MenuTap(do=do, item=subject).pack(), f"/{do} {subject}")


def _typed(do: str, subject: str) -> str | None:
    return f"/{do} {subject}" if do in _TYPED else None
