"""The calculator of generalisation bounds."""
