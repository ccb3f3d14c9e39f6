"""Reads public channels through Telegram's web preview, which needs no account."""

from feeds.preview.feed import PreviewFeed
from feeds.preview.history import read_history
from feeds.preview.site import Site

__all__ = ["PreviewFeed", "Site", "read_history"]
