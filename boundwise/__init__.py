"""Boundwise: classical machine learning over HTTP, in which every model says how wrong it can be.

What this package exports is public. `service` and `algorithms` are internal and may change in any release.
"""

from importlib.metadata import version as _version

__all__ = ["__version__"]

__version__ = _version("boundwise")
