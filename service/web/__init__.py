"""The conventions that all routes share."""
