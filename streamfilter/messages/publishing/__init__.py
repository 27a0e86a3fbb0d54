"""Reports to topics and payloads."""
