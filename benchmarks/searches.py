"""Five-fold searches: a whole job over HTTP against `GridSearchCV` on as many cores."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import tables
from benchmarks.measure import CORES, Work, hardware, print_table, race
from benchmarks.running import Service, fresh_service
from benchmarks.tables import Table
from benchmarks.training import HEADER, compared

_SEARCHES = [
    ("ridge", Ridge(), {"alpha": np.logspace(-2, 4, 20).tolist()}, "R(50k, 100)", partial(tables.linear, 50_000, 100)),
    (
        "knn",
        KNeighborsClassifier(),
        {"n_neighbors": list(range(1, 40, 2))},
        "C(10k, 32, 2)",
        partial(tables.classes, 10_000, 32, 2),
    ),
    (
        "adaboost",
        AdaBoostClassifier(),
        {"n_estimators": [25, 50, 100, 150, 200]},
        "C(3k, 20, 2)",
        partial(tables.classes, 3000, 20, 2),
    ),
]
_FLOOR, _GOAL = 15, 25


def _ours(service: Service, dataset: str, name: str, grid: dict[str, Any]) -> Work:
    recipe = {"dataset": dataset, "target": "y", "algorithm": name, "grid": grid, "preprocessing": {"scale": "none"}}
    own = service.copy()
    return Work(
        lambda: own.run("/v1/cross-validations", **recipe, cv={"shuffle": False, "stratify": False}),
        lambda result: result["candidates"][result["best"]]["mean"],
    )


def _theirs(table: Table, estimator: Any, grid: dict[str, Any], scoring: str) -> Work:
    search = GridSearchCV(estimator, grid, scoring=scoring, cv=KFold(5), n_jobs=CORES, refit=False)
    return Work(lambda: search.fit(table.x, table.y), lambda result: abs(result.best_score_))


def _rows(service: Service, words: list[str]) -> Iterator[list[str]]:
    for name, estimator, grid, data, make_table in _SEARCHES:
        if words and name not in words:
            continue
        table, (metric, scoring) = (
            make_table(),
            ("rmse", "neg_root_mean_squared_error") if name == "ridge" else ("accuracy",) * 2,
        )
        rivals = {
            "ours": partial(_ours, service, service.upload(table), name, grid),
            "theirs": partial(_theirs, table, estimator, grid, scoring),
        }
        ours, theirs = race(rivals).values()
        assert ours is not None
        assert theirs is not None
        ((setting, values),) = grid.items()
        yield [
            f"`{name}`, {len(values)} of `{setting}`",
            data,
            *compared(ours, theirs, _FLOOR, _GOAL, f"best {metric}")[:-1],
        ]


if __name__ == "__main__":
    print(hardware(), end="\n\n")
    with fresh_service() as running:
        print_table(HEADER[:-1], _rows(running, sys.argv[1:]))
