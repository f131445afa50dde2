"""Jobs that measure models without storing one."""
