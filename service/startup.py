"""What makes a process start quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


def load_scipy() -> None:
    """Its parts would take a sixth of a launch, so our code says `import scipy`, which loads each on first use."""
    for part in "linalg", "sparse.linalg", "spatial", "special":
        import_module(f"scipy.{part}")


@contextmanager
def long_lived() -> Iterator[None]:
    """For a block, such as imports, whose objects live for good.

    Collecting during it would be wasted, and leaving them out of later collections keeps those short.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
