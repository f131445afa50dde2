"""Every algorithm. Validation, OpenAPI, `"auto"` and the common tests all follow from this list."""

from importlib import import_module

from algorithms.base import Algorithm

# Among candidates that score alike, "auto" takes the earliest, so simpler models come first.
_ENTRIES: list[str] = []


def _load(entry: str) -> type[Algorithm]:
    module, _, name = entry.rpartition(".")
    algorithm: type[Algorithm] = getattr(import_module(f"algorithms.{module}"), name)
    return algorithm


CATALOG: dict[str, type[Algorithm]] = {
    algorithm.model_fields["name"].default: algorithm for algorithm in map(_load, _ENTRIES)
}
