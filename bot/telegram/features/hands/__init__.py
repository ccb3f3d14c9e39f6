"""What the owner does by hand: trades, the account, and the upkeep of agents."""
