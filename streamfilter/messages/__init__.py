"""Topics and payloads to readings, and updates to topics and payloads. No I/O, no clock."""
