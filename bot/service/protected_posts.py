"""A protected channel forbids passing its posts on, so what leaves the desk repeats none of them."""

from collections.abc import Iterable, Iterator
from typing import Any

from engine.risk.gate import Engine
from engine.storage import Database
from engine.storage.reading import each_trade
from engine.trading.broker import no_broker
from engine.trading.executors import Executor
from feeds.posts import Post
from sessions.agents.agent import Agent
from sessions.views.quotations import without_quotations
from sessions.workspace import Workspace

WITHHELD = "The file holds posts of a protected channel, so it is not sent. It is in the desk's home folder."


def protected_posts(workspace: Workspace, tick_id: int | None) -> list[Post]:
    """Those that the tick was shown."""
    shown = workspace.ticks.get(tick_id).facts.get("posts", ()) if tick_id else ()
    return [post for post in map(workspace.posts.version, shown) if post.channel.protected]


def protected_posts_of_trade(workspace: Workspace, trade: Executor) -> list[Post]:
    """Those that its notes may quote."""
    ticks = {trade.tick_id, *(call.tick_id for call in workspace.ticks.calls_on(trade.id))}
    return [post for tick_id in ticks for post in protected_posts(workspace, tick_id)]


def unquoted(workspace: Workspace, tick_id: int | None, words: str) -> str:
    """A tick's note or reasoning, less the words that it copied from protected posts."""
    return without_posts(words, protected_posts(workspace, tick_id))


def unquoted_rehearsal(agent: Agent, words: str) -> str:
    store = agent.workspace.posts
    channels = filter(None, map(store.channels.find, agent.definition.channels))
    return without_posts(words, [post for one in channels if one.protected for post in store.window(one.id)])


def without_posts(words: str, posts: list[Post]) -> str:
    for post in posts:
        words = without_quotations(words, post.text)
    return words


def unquoted_trades(db: Database, trades: Iterable[Executor] | None = None) -> Iterator[dict[str, Any]]:
    """These, or else all."""
    workspace = Workspace(Engine(db, no_broker), None)
    any_protected = any(channel.protected for channel in workspace.posts.channels.known())
    for trade in each_trade(db) if trades is None else trades:
        posts = protected_posts_of_trade(workspace, trade) if any_protected else []
        notes = {"note": trade.note, "close_note": trade.close_note or ""}
        yield trade.as_trade() | {key: without_posts(note, posts) for key, note in notes.items()}
