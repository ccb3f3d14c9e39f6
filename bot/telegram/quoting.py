"""A protected channel forbids passing its posts on, so the bot links to them and repeats none."""

from bot.telegram.screens import excerpt, lines
from feeds.posts import Post


def quoted(post: Post, length: int = 280) -> str:
    if post.channel.protected:
        return post.link
    words = f"“{excerpt(post.text, length)}”" if post.text else "(a picture)" if post.images else None
    return lines(words, post.link)
