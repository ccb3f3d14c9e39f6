"""A home's record, read whether or not a desk runs on it."""
