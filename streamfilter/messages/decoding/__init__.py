"""Topics and payloads to readings."""
