"""Data files: reading them as a model's events, and writing them."""
