"""/status, /health and /feed."""

from bot.service.desk import Service
from bot.service.hands.balance import DESK_LOSS
from bot.service.health import Check
from bot.telegram.feature import Feature
from bot.telegram.features.agents import agent_line, equity_text, holdings
from bot.telegram.quoting import quoted
from bot.telegram.screens import Screen, back_home, excerpt, lines, menu_pages, paged, paged_text, paragraphs
from bot.telegram.taps import MenuTap, menu_button
from bot.telegram.trade_cards import channel_name
from bot.telegram.turn import ChatTurn
from engine.clock import duration_text
from feeds.posts import Post

feature = Feature("overview")


@feature.menu("status", "Agents, equity, positions and blocks")
async def status(turn: ChatTurn, tap: MenuTap) -> Screen:
    desk = turn.desk
    desk.refresh()
    agents = [
        lines(
            agent_line(desk, name),
            equity_text(desk, name, DESK_LOSS),
            holdings(desk, name),
        )
        if name in desk.loaded_agents
        else agent_line(desk, name)
        for name in desk.agent_names()
    ]
    blocks = (block for name in desk.loaded_agents for block in desk.risk(name).blocks)
    agents += dict.fromkeys(f"⛔ {block}" for block in blocks if block.guard == DESK_LOSS)
    troubles = [_check_text(check) for check in desk.health() if check.problem]
    body = paragraphs(*(agents or ["There is no agent yet. /new creates one."]), lines(*troubles))
    links = [menu_button("Agents", "agent"), menu_button("Positions", "positions")]
    buttons = [[*links, menu_button("Refresh", "status")], back_home()]
    return paged_text(_dated(desk, "Status"), body, tap.page, menu_pages("status"), buttons)


@feature.menu("health", "Age of feeds, prices and model calls")
async def show_health(turn: ChatTurn, tap: MenuTap) -> Screen:
    unsent = [f"⚠️ Notices waiting for admin {chat}: {count}" for chat, count in turn.outbox.waiting().items()]
    body = lines(*map(_check_text, turn.desk.health()), *unsent)
    buttons = [[menu_button("Refresh", "health")], back_home()]
    return paged_text(_dated(turn.desk, "Health"), body, tap.page, menu_pages("health"), buttons)


@feature.menu("feed", "The latest posts and what came of them")
async def show_feed(turn: ChatTurn, tap: MenuTap) -> Screen:
    posts = turn.desk.latest_posts(turn.desk.followed_channels())
    shown, turning = paged(posts, tap.page, menu_pages("feed"), 5)
    entries = [_post_text(turn.desk, post) for post in shown] or ["No post yet. /health shows each channel."]
    buttons = [turning, [menu_button("Refresh", "feed")], back_home()]
    return Screen(paragraphs(_dated(turn.desk, "Feed"), *entries), buttons)


def _dated(desk: Service, title: str) -> str:
    return f"{title} · {desk.clock.now():%H:%M:%S} UTC"


def _check_text(check: Check) -> str:
    line = f"{check.subject}: {check.finding}"
    return f"⚠️ {line}; {check.problem}" if check.problem else f"✅ {line}"


def _post_text(desk: Service, post: Post) -> str:
    age = duration_text(desk.clock.now() - post.posted_at)
    edited = ", edited" if post.edited else ""
    return lines(
        f"{channel_name(post.channel)}, {age} ago{edited}", quoted(post, 160), *_outcomes(desk, post)
    )


def _outcomes(desk: Service, post: Post) -> list[str]:
    """What each agent made of the post: the trade that it led to, or else the last skip."""
    outcomes = []
    for name in desk.loaded_agents:
        done, reason = desk.outcome(name, post)
        if done:
            outcomes.append(f"→ {name}: {'; '.join(done)}")
        elif reason is not None:
            outcomes.append(f"→ {name} skipped it: {excerpt(reason, 160)}")
    return outcomes
