"""Recorded data: reading it, replaying it, learning from it and scoring against it."""
