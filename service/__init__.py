"""The HTTP service, its storage and its worker. Internal."""
