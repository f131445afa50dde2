"""Learning theory as pure functions."""
