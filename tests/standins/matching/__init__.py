"""The books behind every exchange's stand-in: prices, matching, margin and faults. It has no wire format."""
