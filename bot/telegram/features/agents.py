"""/agent, an agent's card, and starting and stopping."""

from bot.service.chat.buttons import Button
from bot.service.commands import ConfirmationNeeded
from bot.service.confirm_tokens import Offer
from bot.service.desk import Service
from bot.service.values import QUOTE, Agent, AgentConfig, RiskState, on_exchange
from bot.telegram.feature import Feature
from bot.telegram.screens import Screen, back_home, back_to, in_rows, lines, menu_pages, paged, paragraphs
from bot.telegram.taps import AgentTap, MenuTap, agent_button, handle, menu_button
from bot.telegram.trade_cards import channel_name, pnl_text, standing
from bot.telegram.turn import ChatTurn
from engine.errors import UserError
from engine.money import short

feature = Feature("agents")
_PAGES = {
    "Journal": "journal",
    "Snapshots": "snapshots",
    "Settings": "settings",
    "Coins": "coins",
    "Directives": "directives",
    "Skips": "skips",
    "History": "sessions",
    "Learnings": "learnings",
}
_LIGHTS = {"running": "🟢", "paused": "🟡", "stopped": "⚪"}


def agent_line(desk: Service, name: str) -> str:
    agent = desk.loaded_agents.get(name)
    if agent is None:
        return f"⚠️ {name} · its agent.md is broken"
    hindered = desk.hindrance(name) if agent.state == "running" else None
    light, state = ("⚠️", f"running, but {hindered}") if hindered else (_LIGHTS[agent.state], agent.state)
    return f"{light} {name} · {agent.definition.config.mode.upper()} · {state}"


def equity_text(desk: Service, name: str, but: str = "") -> str:
    doubt = (
        None if desk.is_fully_priced(name) else "⚠️ Equity is an estimate: a position has no current price."
    )
    return lines(risk_text(desk.risk(name), desk.currency(name), but), doubt)


def risk_text(risk: RiskState, quote: str = QUOTE, but: str = "") -> str:
    return lines(
        f"Equity {risk.equity:,.2f} {quote}, today {pnl_text(risk.daily_pnl, quote)}",
        *(f"⛔ {block}" for block in risk.blocks if block.guard not in ("session", but)),
    )


def holdings(desk: Service, name: str) -> str:
    held = desk.active_trades(name)
    return lines(*(f"{trade.label} {trade.symbol}: {standing(desk, trade)}" for trade in held))


def channel_names(desk: Service, agent: Agent) -> str:
    names = []
    for reference, topics in agent.definition.voices.topics.items():
        channel = desk.find_channel(reference)
        within = f" (topic {', '.join(map(str, topics))})" if topics and channel and channel.forum else ""
        names.append(f"{channel_name(channel) if channel else reference}{within}")
    return ", ".join(names) or "none"


def agent_card(turn: ChatTurn, name: str) -> Screen:
    desk, back = turn.desk, [menu_button("Back", "agent")]
    problem = desk.problems.get(name)
    if problem and name not in desk.loaded_agents:
        mend = [agent_button("Edit agent.md", "file", name), agent_button("Archive", "archive", name)]
        return Screen(paragraphs(agent_line(desk, name), problem), [mend, back])
    agent, risk, quote = desk.agent(name), desk.risk(name), desk.quote(name)
    config, session = agent.definition.config, agent.session
    market = on_exchange(config.market, config.exchange)
    text = paragraphs(
        lines(
            agent_line(desk, name),
            f"Session {session.number}, tick {session.tick}" if session else "No session yet",
            f"Channels: {channel_names(desk, agent)}",
            f"{config.decider} decides · {market} · {_sizing(config, quote)}",
        ),
        equity_text(desk, name),
        holdings(desk, name),
        _deafness(desk, agent),
        problem and f"⚠️ The last good settings stay in force. {problem}",
    )
    return Screen(
        text, [*_controls(turn, agent), *in_rows(_attention(desk, name, risk)), *_pages(turn, agent), back]
    )


def _sizing(config: AgentConfig, quote: str) -> str:
    leverage = f" at {config.leverage}x" if config.market == "futures" and config.leverage > 1 else ""
    if risk := config.risk_per_trade:
        return f"risks {risk if risk.endswith('%') else f'{risk} {quote}'} a trade{leverage}"
    return f"{short(config.position_cost)} {quote} an entry{leverage}"


def _deafness(desk: Service, agent: Agent) -> str | None:
    """Why an agent may hear no call."""
    definition, health = agent.definition, desk.feed_health
    if definition.require_source and not definition.channels:
        return "⚠️ It follows no channel, so only a directive can open a trade. See Settings, Channels."
    return lines(*(f"⚠️ {one}: {why}" for one in definition.channels if (why := health(one).problem)))


def _controls(turn: ChatTurn, agent: Agent) -> list[list[Button]]:
    name, state = agent.name, agent.state
    starts = [turn.offers.button("New Session", "start", name, new_session=True)]
    if state != "running" and agent.session and agent.session.mode == agent.definition.config.mode:
        starts.insert(0, turn.offers.button("Resume Session", "start", name))
    if state == "stopped":
        return [starts]
    halts = [agent_button("Pause", "pause", name)] if state == "running" else []
    halts.append(agent_button("Stop", "stop", name))
    return [*in_rows([agent_button("Inject Directive", "inject", name), *starts]), halts]


def _attention(desk: Service, name: str, risk: RiskState) -> list[Button]:
    buttons = [agent_button("Review changes", "unconfirmed", name)] if name in desk.unconfirmed else []
    if any(block.guard == "drawdown" for block in risk.blocks):
        buttons.append(agent_button("Reset drawdown", "drawdown", name))
    return buttons


def _pages(turn: ChatTurn, agent: Agent) -> list[list[Button]]:
    buttons = [agent_button(label, do, agent.name) for label, do in _PAGES.items()]
    if agent.session:
        buttons.append(agent_button("Verdict", "verdict", agent.name))
    if agent.definition.config.decider != "external":
        buttons.append(agent_button("Dry run", "dry_run", agent.name))
        if agent.state != "stopped":
            buttons.append(turn.offers.button("Run once", "run_once", agent.name))
    return in_rows([*buttons, agent_button("More", "more", agent.name)], 3)


@feature.menu("agent", "Start, stop, instruct and set up agents")
async def list_agents(turn: ChatTurn, tap: MenuTap) -> Screen:
    turn.desk.refresh()
    if tap.item:
        return agent_card(turn, tap.item)
    names, turning = paged(turn.desk.agent_names(), tap.page, menu_pages("agent"), 12)
    text = lines(*(agent_line(turn.desk, name) for name in names)) or "There is none yet."
    buttons = in_rows([agent_button(name, "card", name) for name in names])
    create = [menu_button("Create agent", "new")]
    create += [menu_button("Archived", "archived")] if turn.desk.housekeeping.archived() else []
    return Screen(paragraphs("Agents", text), [*buttons, turning, create, back_home()])


@feature.agent_tap("card")
async def open_card(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    return agent_card(turn, name)


@feature.offer("start")
async def start(turn: ChatTurn, offer: Offer) -> Screen:
    try:
        session = await turn.desk.start_offered(offer)
    except ConfirmationNeeded as needed:
        confirm = turn.offers.button("Confirm", "start", offer.agent, **offer.args, confirmed=True)
        heading, *findings = str(needed).splitlines()
        marked = (f"{'⚠️' if one.startswith('Warning') else '•'} {one}" for one in findings)
        return Screen(paragraphs(f"LIVE · {heading}", lines(*marked)), [[confirm], back_to(offer.agent)])
    return agent_card(turn, offer.agent).under(f"Session {session.number} is running.")


@feature.agent_tap("pause")
async def pause(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    if not turn.desk.pause_unless_stopped(name):
        return agent_card(turn, name)
    return agent_card(turn, name).under("Paused: no new entries. Exits go on.")


@feature.agent_tap("stop")
async def stop(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    turn.desk.stop(name)
    return agent_card(turn, name).under("Stopped. Stops and targets still guard open positions.")


@feature.menu("stop", "Stop an agent: /stop NAME, or /stop all")
@feature.menu("pause", "Pause entries: /pause NAME, or /pause all")
async def halt_typed(turn: ChatTurn, tap: MenuTap) -> Screen | None:
    turn.desk.refresh()
    agents, word = turn.desk.loaded_agents, tap.item.casefold()
    working = [name for name, agent in agents.items() if agent.state != "stopped"]
    names = [tap.item] if tap.item in agents else [name for name in agents if name.casefold() == word]
    if not names and (word == "all" or (not word and len(working) <= 1)):
        turn.desk.tokens.withdraw()
        # A stopped agent too, whose live start may be waiting for the exchange's checks.
        names = list(agents)
    if not names:
        forms = lines(*(f"/{tap.do} {name}" for name in (*working, "all")))
        raise UserError(paragraphs("Nothing was done. Name an agent:", forms))
    halt = stop if tap.do == "stop" else pause
    cards = [await halt(turn, name, AgentTap(do=tap.do, agent=handle(name))) for name in names]
    if len(cards) == 1:
        return cards[0]
    states = lines(*(agent_line(turn.desk, name) for name in names))
    text = paragraphs("No agent opens trades now", states, "Stops and targets still guard open positions.")
    return Screen(text, [[menu_button("Agents", "agent")]])


@feature.agent_tap("drawdown")
async def offer_reset(turn: ChatTurn, name: str, _: AgentTap) -> Screen:
    text = paragraphs(
        f"Reset the drawdown of {name}?",
        equity_text(turn.desk, name),
        "Today's equity becomes the peak, and entries are allowed again.",
    )
    return Screen(text, [[turn.offers.button("Confirm", "reset_drawdown", name)], back_to(name)])


@feature.offer("reset_drawdown")
async def reset_drawdown(turn: ChatTurn, offer: Offer) -> Screen:
    done = turn.desk.reset_drawdown(offer.agent)
    return agent_card(turn, offer.agent).under("The drawdown is reset." if done else "No drawdown blocks it.")
