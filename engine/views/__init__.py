"""Files and figures that are drawn from the record."""
