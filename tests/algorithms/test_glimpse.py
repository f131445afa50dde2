import numpy as np
import pytest

from tests.algorithms.evaluation_support import fit


def test_two_columns_with_gaps_are_plotted_as_they_are():
    a, b, c = np.random.default_rng(0).normal(50, 9, (3, 40))
    a[0] = b[1] = np.nan
    ((series,),) = fit({"a": a, "b": b}, "kmeans", target=None).trained.findings.glimpses
    assert (series.x_name, series.y_name) == ("a", "b")
    assert series.points[2:] == pytest.approx(np.column_stack([a, b])[2:])
    ((series,),) = fit({"a": a, "b": b, "c": c}, "kmeans", target=None).trained.findings.glimpses
    assert series.x_name == "principal axis 1"
