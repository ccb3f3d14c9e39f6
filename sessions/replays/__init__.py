"""History through the real tick and engine."""
