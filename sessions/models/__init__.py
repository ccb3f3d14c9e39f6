"""Model providers, and the record and price of each call."""
