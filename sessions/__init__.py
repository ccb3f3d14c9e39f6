"""Agents, their sessions and the tick."""

import engine.moved  # noqa: F401
