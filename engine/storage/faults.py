"""Tells a damaged file from one that cannot be reached just now, since only the first needs a backup."""

import sqlite3


def is_damage(error: BaseException | None) -> bool:
    # Permissions, locks and full disks raise a subclass.
    return type(error) is sqlite3.DatabaseError


def explain(error: Exception) -> str:
    return f"{error}. Restore it from a backup." if is_damage(error) else str(error)
