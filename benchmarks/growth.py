"""How time and memory grow with ten times the rows, and the memory of a job on a million. Arguments choose rows."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import tables
from benchmarks.measure import MIB, Work, duration, figure, hardware, print_table, race
from benchmarks.rivals import Ours
from benchmarks.running import fresh_service, peak_memory
from benchmarks.tables import Table

_CLASSES = partial(tables.classes, features=20, count=2)
_NUMBERS = partial(tables.linear, features=50)
_SMOOTH = partial(tables.friedman, features=10, test_rows=2000)
_BLOBS = partial(tables.blobs, features=16, centres=8)
_EPOCHS = {"epochs": 2, "early_stopping": False}

# Name, settings, table, the smaller size, and how the method's time and memory grow.
_CASES: list[tuple[str, dict[str, object], Callable[[int], Table], int, str]] = [
    ("linear_regression", {}, _NUMBERS, 100_000, "n; n"),
    ("ridge", {}, _NUMBERS, 100_000, "n; n"),
    ("lasso", {"alpha": 0.01}, _NUMBERS, 100_000, "n; n"),
    ("logistic_regression", {}, _CLASSES, 100_000, "n; n"),
    ("gaussian_bayes", {}, _CLASSES, 100_000, "n; n"),
    ("naive_bayes", {}, _CLASSES, 100_000, "n; n"),
    ("decision_tree", {}, _CLASSES, 100_000, "n log n; n"),
    ("adaboost", {}, _CLASSES, 20_000, "n log n; n"),
    ("knn", {}, _CLASSES, 50_000, "n; n"),
    ("svm", {}, _CLASSES, 8000, "n² or less; n"),
    ("svm", {"kernel": "linear"}, _CLASSES, 100_000, "n; n"),
    ("kernel_ridge", {}, _SMOOTH, 1200, "n³ or less; n²"),
    ("kernel_regression", {"bandwidth": 0.5}, _SMOOTH, 10_000, "n; n"),
    ("mlp", _EPOCHS, _CLASSES, 20_000, "n; n"),
    ("cnn", {**_EPOCHS, "epochs": 1}, tables.images, 2000, "n; n"),
    ("distribution", {}, _BLOBS, 100_000, "n; n"),
    ("histogram", {"bins": 64}, partial(_BLOBS, features=2), 1_000_000, "n; n"),
    ("kde", {}, _BLOBS, 20_000, "n; n"),
    ("pca", {}, _BLOBS, 100_000, "n; n"),
    ("kmeans", {}, _BLOBS, 100_000, "n; n"),
    ("gaussian_mixture", {"n_components": 8, "max_iter": 20, "tol": 0}, _BLOBS, 50_000, "n; n"),
    ("agglomerative", {"linkage": "single"}, _BLOBS, 3000, "n²; n"),
    ("agglomerative", {"linkage": "average"}, _BLOBS, 2000, "n²; n²"),
]
# The floor and the goal for the time over a tenth's, where less is better.
_TARGETS = {"decision_tree": (18, 14)}
_MOST_MEMORY = 4
"""A job's peak over its table's size."""


def _work(name: str, settings: dict[str, object], table: Table) -> Work:
    return Work(lambda: Ours(name, **settings).fit(table.x, table.y).predict(table.test_x[:2000]), lambda _: 0)


def _growth(words: list[str]) -> Iterator[list[str]]:
    for name, settings, make_table, rows, expected in _CASES:
        if not words or name in words:
            rivals = {str(size): partial(_work, name, settings, make_table(size)) for size in (rows, 10 * rows)}
            small, large = race(rivals).values()
            assert small is not None
            assert large is not None
            variant = "".join(f", {value}" for value in settings.values() if isinstance(value, str))
            ratio, target = large.seconds / small.seconds, _TARGETS.get(name)
            yield [
                f"`{name}`{variant}",
                f"{10 * rows:,}",
                expected,
                duration(large.seconds),
                figure(ratio) + (" (misses the floor)" if target and ratio > target[0] else ""),
                f"{target[0]}, {target[1]}" if target else "",
                f"{small.peak_bytes / MIB:,.0f}, {large.peak_bytes / MIB:,.0f}",
            ]


def _million() -> Iterator[list[str]]:
    table = tables.classes(1_000_000, 50, 2)
    with fresh_service() as service:
        dataset = service.upload(table)
        for name, settings, recipe in (
            ("logistic_regression", {}, {"target": "y"}),
            ("linear_regression", {}, {"target": "x0"}),
            ("decision_tree", {}, {"target": "y"}),
            ("gradient_boosting", {"n_estimators": 200}, {"target": "y"}),
            ("kmeans", {}, {"ignore": ["y"]}),
        ):
            fit = partial(service.fit, "million", dataset, algorithm={"name": name, **settings}, **recipe)
            seconds, peak = peak_memory(service, fit)
            ratio = peak / table.x.nbytes
            verdict = f" (over {_MOST_MEMORY})" if ratio > _MOST_MEMORY else ""
            yield [
                f"`{name}`" + "".join(f", {trees} trees" for trees in settings.values()),
                duration(seconds),
                figure(ratio) + verdict,
            ]


if __name__ == "__main__":
    print(hardware(), end="\n\n")
    header = ["Algorithm", "Rows", "Method's time; memory", "Time", "Over a tenth's", "Floor, goal", "MiB: tenth, all"]
    print_table(header, _growth(sys.argv[1:]))
    if not sys.argv[1:] or "million" in sys.argv:
        print_table(["A job on 1M rows by 50", "Time", "Peak memory over the table's size"], _million())
