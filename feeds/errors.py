LOGGED_OUT = (
    "The Telegram account is not logged in, or its login was ended. "
    "Stop the desk, run `signaldesk login`, and start it again."
)


class FeedError(Exception):
    """A channel or export cannot be read. The message names the cause and the fix."""


class NeedsOwner(FeedError):
    """Waiting will not mend it, so the owner is told at once."""
