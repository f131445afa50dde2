"""A durable queue of opaque payloads."""
