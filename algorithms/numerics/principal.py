"""Principal axes, for PCA as an algorithm and as a preprocessing step."""

from dataclasses import dataclass

import numpy as np

from algorithms.errors import InputError
from algorithms.numerics.arrays import Floats, plain, require_shape


@dataclass(frozen=True)
class Axes:
    mean: Floats
    """(features,)"""
    components: Floats
    """(components, features): orthonormal, each with its largest entry positive."""
    variances: Floats
    """(components,), falling, with divisor n - 1."""
    total_variance: float

    def project(self, x: Floats) -> Floats:
        return (x - self.mean) @ self.components.T

    def check(self, features: int) -> None:
        require_shape(self.mean, features)
        require_shape(self.components, None, features)
        require_shape(self.variances, len(self.components))


def principal_axes(x: Floats, keep: float | None, seed: int) -> Axes:
    """The leading axes of (rows, features): `keep` of them, or below 1 enough for that share of variance."""
    mean = x.mean(axis=0)
    _, singular, components = np.linalg.svd(x - mean, full_matrices=False)
    variances = singular**2 / max(1, len(x) - 1)
    if keep is None:
        count = len(variances)
    elif keep < 1:
        count = int(np.searchsorted(np.cumsum(variances), keep * variances.sum())) + 1
    elif (count := int(keep)) > len(variances):
        raise InputError("too_many_components", f"These rows have at most {len(variances)} components.")
    components = components[:count]
    signs = np.sign(components[np.arange(len(components)), np.abs(components).argmax(axis=1)])
    return Axes(mean, plain(components * signs[:, None]), variances[:count], float(variances.sum()))
