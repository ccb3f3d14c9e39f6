"""Agents: their agent.md, their sessions, and what the owner has told them."""
