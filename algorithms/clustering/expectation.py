"""The two steps of EM for a mixture of Gaussians, in one pass over the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Floats, Ints, plain
from algorithms.numerics.exponential import exp
from algorithms.numerics.gaussians import FLOOR, Gaussians, add_weighted_moments, block_rows, definite
from algorithms.numerics.jit import kernel
from algorithms.numerics.threads import blocks, each

CovarianceType = Literal["full", "tied", "diag", "spherical"]

# No responsibility is less: a component that no row wants keeps a mean, and products stay out of subnormals.
_LEAST_SHARE = 1e-100
_BLOCKS_A_TASK = 8


@dataclass(frozen=True)
class Mixture:
    """The weight, mean and covariance of each component."""

    weights: Floats
    """(components,), positive."""
    means: Floats
    """(components, features)"""
    covariances: Floats
    """(components, features, features), (1, features, features) if tied, or (components, features)."""

    def gaussians(self) -> Gaussians:
        """The components, factored for computing densities."""
        return Gaussians.of(self.weights, self.means, self.covariances)


@kernel(fastmath={"contract"})
def _normalise(joint: Floats, log_densities: Floats) -> None:
    """Turns (components, rows) log joint densities into responsibilities."""
    components, rows = joint.shape
    totals = np.zeros(rows)
    for row in range(rows):
        log_densities[row] = joint[0, row]
    for component in range(1, components):
        for row in range(rows):
            log_densities[row] = np.fmax(log_densities[row], joint[component, row])
    for component in range(components):
        for row in range(rows):
            joint[component, row] = max(exp(joint[component, row] - log_densities[row]), _LEAST_SHARE)
            totals[row] += joint[component, row]
    for component in range(components):
        for row in range(rows):
            joint[component, row] /= totals[row]
    for row in range(rows):
        log_densities[row] += np.log(totals[row])


class Expectation:
    """The rows of one fit, laid out for repeated passes.

    Moments are taken about the means that a step starts from, so no large squares are subtracted.
    """

    def __init__(self, x: Floats, kind: CovarianceType, spread: Floats, regularisation: float) -> None:
        """`regularisation` times `spread`, each feature's overall variance, is added to its variances."""
        self._rows = len(x)
        self._blocks = [(block, plain(x[block].T)) for block in blocks(len(x), block_rows(x.shape[1]))]
        self._kind, self._spread, self._ridge = kind, spread, regularisation * spread

    def of_partition(self, labels: Ints, centers: Floats) -> Mixture:
        """The likeliest mixture, were each row known to come from the component that labels it."""
        components = np.arange(len(centers))[:, None]
        return self._maximise(centers, lambda block, _: np.where(labels[block] == components, 1.0, _LEAST_SHARE))

    def step(self, mixture: Mixture) -> tuple[float, Mixture]:
        """The total log likelihood of this mixture, and the next one."""
        gaussians, log_densities = mixture.gaussians(), np.empty(self._rows)

        def responsibilities(block: slice, columns: Floats) -> Floats:
            joint = gaussians.log_joint_of_columns(columns)
            _normalise(joint, log_densities[block])
            return joint

        following = self._maximise(gaussians.means, responsibilities)
        return float(log_densities.sum()), following

    def _maximise(self, about: Floats, responsibilities: Callable[[slice, Floats], Floats]) -> Mixture:
        components, features = about.shape
        diagonal = self._kind in ("diag", "spherical")

        def zeros() -> tuple[Floats, Floats, Floats]:
            scatters = np.zeros((components, 1 if diagonal else features, features))
            return np.zeros(components), np.zeros(about.shape), scatters

        def gather(task: slice) -> tuple[Floats, Floats, Floats]:
            counts, sums, scatters = zeros()
            for block, columns in self._blocks[task]:
                weights = responsibilities(block, columns)
                add_weighted_moments(columns, weights, about, counts, sums, scatters)
            return counts, sums, scatters

        counts, sums, scatters = totals = zeros()
        for parts in each(gather, blocks(len(self._blocks), _BLOCKS_A_TASK)):
            for total, part in zip(totals, parts, strict=True):
                total += part
        weights, shifts = counts / counts.sum(), sums / counts[:, None]
        covariances = self._constrain(scatters / counts[:, None, None], shifts, weights)
        return Mixture(weights, about + shifts, definite(covariances, self._spread))

    def _constrain(self, products: Floats, shifts: Floats, weights: Floats) -> Floats:
        """Covariances of the chosen kind, from mean products about points `shifts` short of the means."""
        if self._kind in ("diag", "spherical"):
            variances = products[:, 0] - shifts**2 + self._ridge
            if self._kind == "spherical":
                floor = FLOOR * self._spread.max()
                variances[:] = np.maximum(variances.mean(axis=1, keepdims=True), floor)
            return variances
        symmetric = np.tril(products) + np.tril(products, -1).swapaxes(1, 2)
        covariances = symmetric - shifts[:, :, None] * shifts[:, None, :]
        if self._kind == "tied":
            covariances = np.tensordot(weights, covariances, 1)[None]
        return np.asarray(covariances + np.diag(self._ridge))
