"""Posts, their history, their sources and the rules reader."""

import engine.moved  # noqa: F401
