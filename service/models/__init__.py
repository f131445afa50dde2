"""The registry: training, versions and aliases."""
