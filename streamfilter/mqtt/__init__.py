"""A lasting MQTT session over either of two links."""
