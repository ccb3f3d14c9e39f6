"""The notice of a post that led to no trade, with the buttons that would change that."""

from bot.service.chat.buttons import Button
from bot.service.desk import Service
from bot.service.hands.balance import DESK_LOSS
from bot.service.ignored import Ignored
from bot.service.refusals import fix_for, reasons_for
from bot.service.values import Event, kinds, split
from bot.telegram.notices.kinds import Notice, Writers
from bot.telegram.screens import excerpt, lines
from bot.telegram.taps import agent_button, menu_button
from bot.telegram.trade_cards import call_label

writers = Writers()
_DESK_WIDE = ("open_risk", DESK_LOSS)
_MOST_CALLS = 4
_LONGEST_COIN_BYTES = 24
_NOT_OBEYED = "A follow-up on your {coin} trade. This agent does not obey follow-ups."


def skip_text(desk: Service, event: Event, why: str | None = None) -> str:
    skip = event.facts(kinds.Skip)
    post = desk.post(skip.version_id)
    words = None if post.channel.protected or not post.text else f"“{excerpt(post.text, 80)}”"
    reasons = [why] if why else reasons_for(skip)
    return lines(
        words, *(f"→ {excerpt(desk.unquoted(skip.tick_id, one), 240)}" for one in reasons), post.link
    )


@writers.of("skip")
def skipped(desk: Service, event: Event) -> Notice | None:
    skip, name = event.facts(kinds.Skip), event.agent or ""
    post, agent = desk.post(skip.version_id), desk.loaded_agents.get(name)
    held, ignored = desk.active_trades(name), desk.store(Ignored)
    sources = (trade.source for trade in held)
    if any(one and (one.channel_id, one.post_id) == (post.channel.id, post.number) for one in sources):
        return None  # an edit of a post that is being traded, which has a notice of its own
    if post.version > 1 and not desk.skip_stands(event):
        return None  # or of one that was
    if agent and not skip.refused and (trade := ignored.note_follow_up(agent.definition, held, post)):
        text = lines(f"Skipped by {name}", skip_text(desk, event, _NOT_OBEYED.format(coin=trade.symbol)))
        return Notice("skips", text, [[_fix(name, "Obey follow-ups", "follow_updates")]], trade.id)
    if _was_told_for_another(desk, event):
        return None
    fixes = [fix for one in skip.refused for fix in fix_buttons(name, one.code, one.symbol)]
    text = lines(f"Skipped by {name}", skip_text(desk, event))
    return Notice("skips", text, [[one] for one in (*fixes, *anyway_buttons(desk, name, skip.version_id))])


def _was_told_for_another(desk: Service, event: Event) -> bool:
    """A limit of the whole desk refuses the same post for each of a mode's agents."""

    def cause(one: Event) -> object:
        skip, agent = one.facts(kinds.Skip), desk.loaded_agents.get(one.agent or "")
        return skip.version_id, {why.code for why in skip.refused}, agent and agent.definition.config.mode

    refused = event.facts(kinds.Skip).refused
    if not refused or any(one.code not in _DESK_WIDE for one in refused):
        return False
    others = (one for name in desk.loaded_agents for one in desk.latest_events(name, "skip", 20))
    return any(one.seq < event.seq and cause(one) == cause(event) for one in others)


def fix_buttons(name: str, code: str, symbol: str) -> list[Button]:
    if code in _DESK_WIDE:
        return [menu_button("Balance and limits", "balance")]
    fix = fix_for(code)
    buttons = [_fix(name, *fix)] if fix else []
    if code in ("symbol", "excluded") and symbol.isalnum() and len(symbol.encode()) <= _LONGEST_COIN_BYTES:
        buttons.append(agent_button(f"Add {split(symbol)[0]} · {name}", "add_coin", name, symbol))
    return buttons


def anyway_buttons(desk: Service, name: str, version_id: int) -> list[Button]:
    """One for each call of the post that the agent has not traded. It only shows a plan."""
    calls = list(desk.hands.untraded_calls(name, version_id).items())[:_MOST_CALLS]
    return [
        agent_button(f"Trade anyway: {call_label(call)} · {name}", "anyway", name, version_id, number)
        for number, call in calls
    ]


def _fix(name: str, label: str, key: str) -> Button:
    """It opens the setting, since a skip is often read when a button that sets it would have expired."""
    return agent_button(f"{label} · {name}", "setting", name, key)
