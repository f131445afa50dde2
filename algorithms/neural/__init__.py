"""Neural networks, on shared layers and optimisers."""
