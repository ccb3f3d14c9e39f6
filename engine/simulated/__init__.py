"""Simulated fills, for paper trading and replay."""
