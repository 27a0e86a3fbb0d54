"""Beliefs on disk: pages of entities, and a journal of what has happened to them since."""
