from functools import cache

import numpy as np
import pytest

from tests.service.harness import GENTOO, as_csv


@pytest.fixture(scope="package")
def fit(api):
    """Trains, once each, a model of the columns a, b and c."""
    a, b, c, noise = np.random.default_rng(0).integers(0, 100, (4, 400))
    y = 10 * a + b - 2 * c
    columns = {"y": y, "noisy": y + noise, "word": np.where(a > b, "größer", "less"), "flag": a > b, "grade": a // 34}
    dataset = api.upload(as_csv(a=a, b=b, c=c, **columns))

    @cache
    def train(algorithm, target=None, **recipe):
        target = list(target) if isinstance(target, tuple) else target
        return api.train(dataset, algorithm=algorithm, target=target, features=["a", "b", "c"], cv=None, **recipe)

    return train


@pytest.fixture(scope="package")
def plane(fit):
    """Predicts 10a + b - 2c."""
    return fit("linear_regression", "y")


@pytest.fixture(scope="package")
def species(api, penguins):
    return api.train(penguins, target="species", algorithm="logistic_regression", cv=None)


@pytest.fixture(scope="package")
def penguin_rows(api, penguins):
    """The penguins' inputs as objects, among them some with missing values."""
    names = [column["name"] for column in penguins["columns"]]
    rows = [{name: row[names.index(name)] for name in GENTOO} for row in api.rows(penguins, limit=344)]
    assert rows[3]["sex"] is None
    return rows


@pytest.fixture(scope="package")
def assorted(api):
    """A model whose columns are a category of fractions, a boolean, a date, and a number with a marker."""
    dose, treated, day, level = np.random.default_rng(1).integers(1, [4, 3, 29, 50], (200, 4)).T
    table = as_csv(
        dose=dose / 10,
        treated=treated == 2,
        day=[f"2024-01-{number:02}" for number in day],
        level=np.where(level < 5, -999.9, level),
        y=dose**3 + 5 * treated + day + level,
    )
    return api.fit(api.upload(table, type="dose:categorical", missing="-999.9"), target="y", algorithm="ridge")
