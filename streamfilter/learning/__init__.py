"""Learning a model from a table."""
