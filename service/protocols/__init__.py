"""Lets clients of other model servers talk to this one."""
