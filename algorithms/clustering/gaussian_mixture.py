"""A mixture of Gaussians, as a clustering and as a density."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self, TypedDict

import numpy as np
from pydantic import Field, model_validator

from algorithms.base import Algorithm, Capability, Fitted, InputRequirements, Progress, SettingValues, Size
from algorithms.clustering import checks
from algorithms.clustering.expectation import CovarianceType, Expectation, Mixture
from algorithms.clustering.lloyd import Lloyd, plus_plus
from algorithms.errors import InputError, listing, warn
from algorithms.matrix import Data, FeatureSpace, Matrix
from algorithms.numerics.arrays import Array, Floats, require, require_shape
from algorithms.numerics.gaussians import FLOOR, Gaussians, Moments, check_covariances, definite, is_definite
from algorithms.numerics.softmax import softmax
from algorithms.schema import Task

# In standard deviations. From a start much farther off, the first step's covariances would be rounding error.
_FARTHEST_START = 1e6
_KMEANS_ITERATIONS = 100
_KMEANS_TOLERANCE = 1e-4


class MixtureParameters(TypedDict):
    weights: list[float]
    means: list[list[float]]
    covariances: list[list[float]] | list[list[list[float]]]
    log_likelihood: float


class MixtureIteration(MixtureParameters):
    iteration: int
    responsibilities: list[list[float]]


class GaussianMixtureParameters(MixtureParameters):
    features: list[str]
    bic: float
    aic: float
    iterations: int


class TracedParameters(GaussianMixtureParameters):
    trace: list[MixtureIteration]


def _describe(mixture: Mixture, log_likelihood: float, space: FeatureSpace) -> MixtureParameters:
    scale = space.scale
    units = scale**2 if mixture.covariances.ndim == 2 else np.outer(scale, scale)
    return {
        "weights": mixture.weights.tolist(),
        "means": space.to_user(mixture.means).tolist(),
        "covariances": (mixture.covariances * units).tolist(),
        "log_likelihood": log_likelihood,
    }


def _check_mixture(mixture: Mixture, features: int) -> None:
    require_shape(mixture.weights, None)
    require(len(mixture.weights) and (mixture.weights > 0).all(), "positive weights")
    require_shape(mixture.means, len(mixture.weights), features)
    check_covariances(mixture.covariances, len(mixture.weights), features)


@dataclass(frozen=True)
class MixtureState:
    """One point on EM's way."""

    mixture: Mixture
    log_likelihood: float
    responsibilities: Floats
    """(rows, components), under this mixture."""


@dataclass(frozen=True)
class GaussianMixtureModel(Fitted):
    """The mixture at which EM stopped."""

    tag = "gaussian_mixture"

    mixture: Mixture
    task: Task
    log_likelihood: float
    """Of all training rows, in the user's units."""
    rows: int
    free_parameters: int
    iterations: int
    trace: tuple[MixtureState, ...] = ()

    @cached_property
    def _gaussians(self) -> Gaussians:
        return self.mixture.gaussians()

    def output(self, x: Matrix) -> Array:
        if self.task == "density":
            return self.log_density(x)
        return np.asarray(self._gaussians.log_joint(x.dense).argmax(axis=1))

    def log_density(self, x: Matrix) -> Floats:
        joint = self._gaussians.log_joint(x.dense)
        largest = joint.max(axis=1)
        return np.asarray(largest + np.log(np.exp(joint - largest[:, None]).sum(axis=1)))

    def probabilities(self, x: Matrix, output: Array) -> Floats:
        return softmax(self._gaussians.log_joint(x.dense))

    def parameters(self, space: FeatureSpace) -> GaussianMixtureParameters:
        learned: GaussianMixtureParameters = {
            "features": space.names,
            **_describe(self.mixture, self.log_likelihood, space),
            "bic": self.free_parameters * math.log(self.rows) - 2 * self.log_likelihood,
            "aic": 2 * self.free_parameters - 2 * self.log_likelihood,
            "iterations": self.iterations,
        }
        trace: list[MixtureIteration] = [
            {
                "iteration": iteration,
                **_describe(state.mixture, state.log_likelihood, space),
                "responsibilities": state.responsibilities.tolist(),
            }
            for iteration, state in enumerate(self.trace)
        ]
        return TracedParameters(**learned, trace=trace) if trace else learned

    def check(self, space: FeatureSpace) -> None:
        require(self.task == space.task, "the pipeline's task")
        require(self.rows > 0, "at least one training row")
        _check_mixture(self.mixture, space.dense)
        for state in self.trace:
            _check_mixture(state.mixture, space.dense)


class GaussianMixture(Algorithm):
    """Gaussian mixture: soft clusters, or a density with several peaks.

    Maximises the log likelihood, Σ ln Σₖ weightₖ N(x; meanₖ, covarianceₖ), to a local maximum by EM.

    `parameters` has, in your units, `features`, `weights`, `means`, `covariances`, the total `log_likelihood`, `bic`
    and `aic` (lower is better), `iterations`, and `trace`: `[{iteration, weights, means, covariances,
    log_likelihood, responsibilities}]`, with the limits of `kmeans`. `covariances` is a matrix for each component
    (`full`), a list of one matrix (`tied`), or each component's variance of each feature (`diag`, and `spherical`,
    whose one variance is in the scaled space).

    Given only `means_init`, weights start equal and covariances are those of each mean's nearest rows. A covariance
    is divided by its component's total responsibility, and a singular one gets 1e-9 of each feature's overall
    variance, even at a `reg_covar` of 0. A component with under 1.5 rows' worth of weight, or with only equal rows,
    gives the warning `collapsed_component`, and reaching `max_iter` gives `not_converged`. Ties go to the first
    component.

    An iteration takes O(rows × components × features²) time, or × features for `diag` and `spherical`. Memory is a
    copy of the matrix and the covariances.
    """

    name: Literal["gaussian_mixture"] = "gaussian_mixture"
    n_components: Annotated[int, Field(ge=1, le=10_000)] = 1
    """How many Gaussians. Left out, it follows from `means_init` if that is given."""
    covariance_type: CovarianceType = "full"
    """A matrix for each component, one for all (`tied`), a variance for each feature, or a single one."""
    n_init: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many k-means partitions to start from, keeping the likeliest result. 1 with `means_init`."""
    tol: Annotated[float, Field(ge=0, le=1e6)] = 1e-3
    """Stops once an iteration changes the mean log likelihood of a row by less than this."""
    max_iter: Annotated[int, Field(ge=1, le=100_000)] = 100
    """The most iterations from one start."""
    reg_covar: Annotated[float, Field(ge=0, le=100)] = 1e-6
    """The share of each feature's overall variance that is added to its variance in every component."""
    weights_init: list[Annotated[float, Field(ge=1e-100, le=1)]] | None = None
    """Starting weights, which add up to 1."""
    means_init: list[list[float]] | None = None
    """Starting means, in the features' order and units."""
    covariances_init: list[list[list[float]]] | list[list[float]] | list[float] | None = None
    """Starting covariances in the features' units, shaped as reported; or a single variance for each."""
    trace: bool = False
    """Adds each iteration's mixture, log likelihood and responsibilities to the parameters. Small tables."""

    model = GaussianMixtureModel
    tasks: ClassVar[tuple[Task, ...]] = ("clustering", "density")
    textbook: ClassVar[SettingValues] = {"reg_covar": 0.0}
    memory_advice: ClassVar[str] = 'Use covariance_type "diag", fewer components, or fewer features.'

    @model_validator(mode="before")
    @classmethod
    def _count_given_means(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(given.get("means_init"), list) and given["means_init"]:
            return {"n_components": len(given["means_init"]), **given}
        return given

    def requirements(self, task: Task) -> InputRequirements:
        # Its likelihood is over the columns that the user named. A near-constant indicator would swamp it.
        return InputRequirements(derived=False)

    def capabilities(self, task: Task) -> frozenset[Capability]:
        return frozenset({"probabilities"} if task == "clustering" else ())

    def memory(self, size: Size) -> int:
        return 8 * 12 * self.n_components * size.features ** (2 if self._has_matrices else 1)

    @property
    def _has_matrices(self) -> bool:
        return self.covariance_type in ("full", "tied")

    def prepare(self, size: Size) -> Self:
        checks.require_rows(size.rows, self.n_components, "n_components")
        for setting, values in ("weights_init", self.weights_init), ("means_init", self.means_init):
            if values is not None:
                checks.require_one_each(values, self.n_components, setting, "n_components")
        if self.weights_init is not None and abs(sum(self.weights_init) - 1) > 0.011:
            message = f"weights_init adds up to {sum(self.weights_init):g}. Make it add up to 1."
            raise InputError("invalid_setting", message, ["algorithm", "weights_init"])
        if self.trace:
            checks.require_traceable(self.n_components * (size.rows + size.features**2))
        return self if self.means_init is None else self.model_copy(update={"n_init": 1})

    def fit(self, data: Data, progress: Progress) -> GaussianMixtureModel:
        x, rng = data.x.dense, np.random.default_rng(data.seed)
        checks.require_distinct_rows(x, self.n_components, "n_components")
        moments = Moments.of(x)
        rows = Expectation(x, self.covariance_type, moments.spread, self.reg_covar)
        runs = (
            self._run(data, rows, self._start(data, rows, moments, rng), start, progress)
            for start in range(self.n_init)
        )
        model, converged = max(runs, key=lambda run: run[0].log_likelihood)
        if not converged:
            message = f"EM was still improving after {self.max_iter} iterations. Raise max_iter or tol."
            warn("not_converged", message)
        if collapsed := self._collapsed(model.mixture, x, moments.spread):
            warn(
                "collapsed_component",
                f"Components {listing(collapsed)} hold only equal rows, one row or none, so their covariances "
                "and the likelihood mean nothing. Lower n_components, or start elsewhere.",
            )
        return model

    def _collapsed(self, mixture: Mixture, x: Floats, spread: Floats) -> list[int]:
        """The components whose weight is, to within half a row, that of the copies of one row."""
        sizes, copies = mixture.weights * len(x), np.ones(len(mixture.weights))
        if self.covariance_type != "tied":
            variances = mixture.covariances.diagonal(axis1=1, axis2=2) if self._has_matrices else mixture.covariances
            # Only a component with little more than the variance that all are given is worth a pass over the rows.
            for narrow in np.flatnonzero(variances.max(axis=1) <= 2 * (self.reg_covar + FLOOR) * spread.max()):
                nearest = x[np.abs(x - mixture.means[narrow]).sum(axis=1).argmin()]
                copies[narrow] = np.count_nonzero((x == nearest).all(axis=1))
        return [int(component) for component in np.flatnonzero(sizes < copies + 0.5)]

    def _start(self, data: Data, rows: Expectation, moments: Moments, rng: np.random.Generator) -> Mixture:
        x, count = data.x.dense, self.n_components
        if self.means_init is None:
            lloyd = Lloyd(x, plus_plus(x, count, rng))
            list(lloyd.iterate(_KMEANS_ITERATIONS, _KMEANS_TOLERANCE * float(moments.variances.mean())))
            mixture = rows.of_partition(lloyd.labels, lloyd.centers)
        else:
            means = checks.starting_points(self.means_init, data.space, "means_init")
            if (np.abs(means - moments.mean) > _FARTHEST_START * np.sqrt(moments.spread)).any():
                message = "means_init lies far from every row. Give it in the columns' own units."
                raise InputError("invalid_setting", message, ["algorithm", "means_init"])
            nearest = rows.of_partition(Lloyd(x, means).labels, means)
            mixture = Mixture(np.full(count, 1 / count), means, nearest.covariances)
        if self.weights_init is not None:
            mixture = replace(mixture, weights=np.array(self.weights_init) / sum(self.weights_init))
        if self.covariances_init is not None:
            given = self._given_covariances(mixture.covariances.shape, data.space)
            mixture = replace(mixture, covariances=definite(given, moments.spread))
        return mixture

    def _given_covariances(self, shape: tuple[int, ...], space: FeatureSpace) -> Floats:
        """`covariances_init` in that shape, and in the matrix's units."""
        loc, scale = ["algorithm", "covariances_init"], space.scale
        given = np.array(self.covariances_init, object)  # which lets ragged lists through, to be refused
        if given.shape == shape[:1] and isinstance(given[0], float):
            given = np.multiply.outer(given, np.eye(len(scale)) if self._has_matrices else np.ones(len(scale)))
        elif self.covariance_type == "tied" and given.ndim == 2:
            given = given[None]
        if given.shape != shape or not all(isinstance(value, float) for value in given.flat):
            message = f"covariances_init needs the shape {list(shape)}, for {listing(space.names)}."
            raise InputError("invalid_setting", message, loc)
        with np.errstate(over="ignore"):
            scaled: Floats = given.astype(np.float64) / scale / (scale[:, None] if given.ndim == 3 else scale)
        for matrix in scaled if self._has_matrices else map(np.diag, scaled):
            if not (np.abs(matrix).max() < 1e300 and is_definite(matrix) and np.allclose(matrix, matrix.T)):
                message = "covariances_init must hold positive variances, or symmetric positive definite matrices."
                raise InputError("invalid_setting", message, loc)
        return scaled

    def _run(
        self, data: Data, rows: Expectation, mixture: Mixture, start: int, progress: Progress
    ) -> tuple[GaussianMixtureModel, bool]:
        """The model from one start, and whether it converged."""
        count, trace, previous, converged = len(data.x), [], -math.inf, False
        for iteration in range(self.max_iter + 1):
            total, following = rows.step(mixture)
            total -= count * data.space.log_volume
            if self.trace and iteration <= checks.TRACED_ITERATIONS:
                shares = softmax(mixture.gaussians().log_joint(data.x.dense))
                trace.append(MixtureState(mixture, total, shares))
            if converged or iteration == self.max_iter:
                break
            # The step that shows convergence is kept, and the next pass gives its likelihood.
            converged = abs(total - previous) < self.tol * count
            mixture, previous = following, total
            progress((start + (iteration + 1) / self.max_iter) / self.n_init)
        free = self._free_parameters(data.x.width)
        model = GaussianMixtureModel(mixture, data.space.task, total, count, free, iteration, tuple(trace))
        return model, converged

    def _free_parameters(self, features: int) -> int:
        count, matrix = self.n_components, features * (features + 1) // 2
        covariances = {"full": count * matrix, "tied": matrix, "diag": count * features, "spherical": count}
        return count - 1 + count * features + covariances[self.covariance_type]

    @classmethod
    def variants(cls, task: Task) -> list[SettingValues]:
        return [
            {"n_components": 3},
            {"n_components": 2, "covariance_type": "tied", "reg_covar": 0},
            {"n_components": 2, "covariance_type": "diag", "max_iter": 2, "trace": True},
            {"covariance_type": "spherical"},
        ]
