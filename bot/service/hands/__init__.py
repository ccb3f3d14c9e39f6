"""What the owner does by hand. None of it is offered to a model."""
