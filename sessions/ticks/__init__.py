"""When an agent decides, and one decision from its input to its record."""
