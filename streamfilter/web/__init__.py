"""Metrics, health checks, the JSON API and the live page. All of it only reads."""
