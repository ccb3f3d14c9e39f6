"""Grids with real orders."""
