"""What a follow-up asks of a trade: a moved stop, a partial close, new targets."""

from feeds.reader.actions.orders import read_actions

__all__ = ["read_actions"]
