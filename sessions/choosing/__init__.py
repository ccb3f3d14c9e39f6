"""Choosing among channels, and among the settings for one."""
