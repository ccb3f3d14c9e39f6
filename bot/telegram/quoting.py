"""A protected channel forbids passing its posts on, so the bot links to them and repeats none."""

from bot.telegram.screens import excerpt, lines
from engine.trading.executors import Executor
from feeds.posts import Post
from sessions.views.quotations import without_quotations
from sessions.workspace import Workspace

WITHHELD = "The file holds posts of a protected channel, so it is not sent. It is in the desk's home folder."


def quoted(post: Post, length: int = 280) -> str:
    if post.channel.protected:
        return post.link
    words = f"“{excerpt(post.text, length)}”" if post.text else "(a picture)" if post.images else None
    return lines(words, post.link)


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


def without_posts(words: str, posts: list[Post]) -> str:
    for post in posts:
        words = without_quotations(words, post.text)
    return words
