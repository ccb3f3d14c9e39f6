"""The gate that every order passes, and the limits that block entries."""
