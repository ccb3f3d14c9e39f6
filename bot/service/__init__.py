"""The one typed service behind every front end."""
