"""The tools that a decider acts through, and the posts that must back them."""
