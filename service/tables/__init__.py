"""From the bytes that a user sent to a typed table."""
