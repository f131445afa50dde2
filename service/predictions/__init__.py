"""Serving stored versions."""
