"""Updates in and messages out, each stored until it is done with."""
