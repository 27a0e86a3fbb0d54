"""Readings to beliefs, for many entities at once. Nothing here does I/O or reads a clock.

`screening` and `ordering` decide which events count and in what order, `timeline` turns them into
runs of steps with their evidence, `tracker` turns those into beliefs, and `publications` says what
is news.
"""
