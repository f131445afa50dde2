"""The benchmarks' data: seeded synthetic tables, and two real ones."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs, make_classification, make_friedman1
from sklearn.preprocessing import scale

from algorithms.features.frame import Frame
from algorithms.numerics.arrays import Array, Floats

_TEST_ROWS = 10_000


@dataclass(frozen=True)
class Table:
    x: Floats
    y: Array | None
    """int64 for classes, and float64 for numbers."""
    test_x: Floats
    test_y: Array | None

    @classmethod
    def split(cls, x: Floats, y: Array | None, rows: int) -> "Table":
        x = np.ascontiguousarray(x, np.float64)
        return cls(x[:rows], None if y is None else y[:rows], x[rows:], None if y is None else y[rows:])

    def columns(self) -> dict[str, Array]:
        features = {f"x{index}": column for index, column in enumerate(self.x.T)}
        return features if self.y is None else features | {"y": self.y}

    def frame(self) -> Frame:
        return Frame.of({name: ("numeric", column) for name, column in self.columns().items()})


class Unavailable(Exception):
    """A real table was not found."""


def classes(rows: int, features: int, count: int) -> Table:
    """C(n, d, k)."""
    x, y = make_classification(
        rows + _TEST_ROWS, features, n_informative=features // 2, n_classes=count, flip_y=0.01, random_state=0
    )
    return Table.split(scale(x), y, rows)


def binary_features(rows: int, features: int) -> Table:
    table = classes(rows, features, 2)
    return Table((table.x > 0) * 1.0, table.y, (table.test_x > 0) * 1.0, table.test_y)


def linear(rows: int, features: int) -> Table:
    """R(n, d): AR(1) features with correlation 0.5, twenty of which make the target, and unit noise."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((features, rows + min(rows, _TEST_ROWS)))
    for index in range(1, features):
        x[index] = 0.5 * x[index - 1] + np.sqrt(0.75) * x[index]
    used = rng.choice(features, min(features, 20), replace=False)
    return Table.split(x.T, rng.standard_normal(len(used)) @ x[used] + rng.standard_normal(x.shape[1]), rows)


def friedman(rows: int, features: int, test_rows: int = _TEST_ROWS) -> Table:
    """F(n, d)."""
    x, y = make_friedman1(rows + test_rows, features, noise=1.0, random_state=0)
    return Table.split(scale(x), y, rows)


def blobs(rows: int, features: int, centres: int) -> Table:
    """B(n, d, k)."""
    return Table.split(make_blobs(rows + 2000, features, centers=centres, random_state=0)[0], None, rows)


def unlabelled(table: Table) -> Table:
    return Table(table.x, None, table.test_x, None)


def reference_file(name: str) -> Path:
    path = Path(os.environ.get("BOUNDWISE_REFERENCE_DATA", ""), name)
    if not path.exists():
        raise Unavailable(f"{name} is not in BOUNDWISE_REFERENCE_DATA")
    return path


def adult() -> Table:
    """UCI Adult, with numbers standardised and categories one-hot."""
    table = pd.read_csv(reference_file("adult.data"), header=None, skipinitialspace=True)
    y, numeric = (table.pop(14) == ">50K").to_numpy(np.int64), table.select_dtypes("number")
    indicators = pd.get_dummies(table.drop(columns=numeric.columns)).to_numpy(float)
    return Table.split(np.hstack([scale(numeric.to_numpy(float)), indicators]), y, 26_000)


def digits() -> Table:
    """5,000 MNIST digits."""
    values = np.random.default_rng(0).permutation(
        pd.read_csv(reference_file("mnist_5k.csv.gz"), header=None).to_numpy()
    )
    return Table.split(values[:, :-1] / 255, values[:, -1].astype(np.int64), 4000)


def images(rows: int) -> Table:
    """28 by 28 noise, with a faint bar whose place is the class."""
    rng = np.random.default_rng(0)
    y, x = rng.integers(0, 10, rows + 2000), rng.standard_normal((rows + 2000, 28, 28))
    x[np.arange(len(y)), 4 + 2 * y, 4:24] += 1.5
    return Table.split(x.reshape(len(y), -1), y, rows)
