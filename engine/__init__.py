"""Positions, the risk gate, brokers, prices, storage and the audit trail."""

import engine.moved  # noqa: F401
