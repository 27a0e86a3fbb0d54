"""Readings to beliefs, for many entities at once. Nothing here does I/O or reads a clock.

`ordering` decides which readings count and in what order, `timeline` turns them into runs of
steps with their evidence, `tracker` turns that into beliefs, and `watch` says what is news.
"""
