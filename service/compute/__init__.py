"""Runs pure units of work in child processes. Never touches the store."""
