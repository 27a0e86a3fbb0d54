"""Measurements, side by side with peers. `make bench` runs them; docs/performance.md explains."""
