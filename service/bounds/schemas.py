"""The questions that the calculator takes, and its answers."""

from typing import Annotated, Literal

from pydantic import Field

from algorithms.errors import Notice
from algorithms.schema import Json, Schema
from algorithms.theory.bound import MAX_ROWS, Kind
from algorithms.theory.capacity import CLASSES, UNBOUNDED

Rows = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Count = Annotated[int, Field(ge=0, le=MAX_ROWS)]
Size = Annotated[int, Field(ge=1, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Chance = Annotated[float, Field(gt=0, lt=1)]
Information = Annotated[float, Field(ge=0, le=MAX_ROWS)]
Length = Annotated[float, Field(ge=1e-15, le=1e15)]


class HypothesisClass(Schema):
    """A class of models whose size or VC dimension the service works out.

    Here n is `features`, C is `classes`, W is `weights`, N is `units` and b is `bits`. A class with a size H works
    in the finite bounds and, for two labels, in the VC bounds with d ≤ log₂ H. The others are for two labels and VC
    bounds only.

    - `conjunction`, of binary features or their negations: H = 3ⁿ and d ≤ n.
    - `stump`, one split on a binary feature: H = nC(C - 1) + C.
    - `real_stump`, one threshold on a real feature: the largest d with binom(d, ⌊d/2⌋) ≤ 2n.
    - `tree_depth`, trees of depth at most k ≤ 40: H ≤ n^(2ᵏ - 1) · C^(2ᵏ).
    - `tree_leaves`, trees of k leaves: H ≤ Catalan(k - 1) · nᵏ⁻¹ · Cᵏ.
    - `quantized_tree_leaves`, with thresholds of b bits: the same, with n·2ᵇ for n.
    - `real_tree_leaves`, with any thresholds: d ≤ the largest m with 2ᵐ ≤ Catalan(k - 1) · (n(m + 1))ᵏ⁻¹ · 2ᵏ.
    - `hyperplane`, as of logistic regression, a linear SVM or Bernoulli naive Bayes: d ≤ n + 1.
    - `gaussian_naive_bayes`, diagonal Gaussians: d ≤ 2n + 1.
    - `gaussian_bayes`, full Gaussians: d ≤ (n + 1)(n + 2)/2.
    - `polynomial`, a kernel of degree k: d = binom(n + k, k).
    - `homogeneous_polynomial`, with only degree k and no bias: d = binom(n + k - 1, k).
    - `boosting`, weighted votes of k hypotheses of dimension d₀ = `base_vc_dim` (1 counts as 2): d ≤ 2(d₀ + 1)(k +
      1) log₂(e(k + 1)).
    - `boosted_stumps`, weighted votes of k stumps: d ≤ the largest m with 2ᵐ ≤ (em(2n + 2)/k)ᵏ.
    - `threshold_network`, of threshold units (1 counts as 2): d ≤ 2W log₂(eN).
    - `sigmoid_network`, of sigmoid units: d ≤ (WN)² + 11WN log₂(18WN²).
    - `quantized`, any model stored in W numbers of b bits, preprocessing included: H ≤ 2^(Wb).

    `rbf`, `nearest_neighbor` and `unlimited_tree` have infinite VC dimension, and for `relu_network` only its order
    is known. They are refused with the code `no_vc_bound` and a pointer to what does apply.
    """

    name: Annotated[str, Field(json_schema_extra={"enum": [*CLASSES, *UNBOUNDED]})]
    """The class. Stumps and trees split binary features unless their name says `real` or `quantized`."""
    features: Size | None = None
    """The number of features."""
    k: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The depth or leaves of a tree, the degree of a polynomial, or the rounds of boosting."""
    classes: Annotated[int, Field(ge=2, le=10**6)] = 2
    """The number of labels. VC bounds need two."""
    base_vc_dim: Size | None = None
    """For `boosting`: the VC dimension of the weak learner's class."""
    weights: Size | None = None
    """For networks and `quantized`: the number of parameters, biases included."""
    units: Size | None = None
    """For networks: the number of units, inputs aside."""
    bits: Annotated[int, Field(ge=1, le=128)] | None = None
    """For the `quantized` classes: the bits in each stored number."""


class _Question(Schema):
    m: Rows | None = None
    """The number of rows. Leave it out to solve for it."""
    delta: Chance | None = None
    """The chance that the bound fails. Solved for when the other two unknowns are given; otherwise 0.05."""


class EpsilonQuestion(_Question):
    epsilon: Chance | None = None
    """How far the true error may exceed the training error. Leave it out to solve for it."""
    train_error: Share | None = None
    """The training error, to which `epsilon` is added to give `upper`. Some bounds need it to be 0."""


class UpperQuestion(_Question):
    upper: Chance | None = None
    """The most that the true error may be. Leave it out to solve for it."""


class _CountQuestion(UpperQuestion):
    errors: Count
    """The number of wrong predictions, which stays fixed when `m` is solved for."""


class _CountOrShareQuestion(UpperQuestion):
    errors: Count | None = None
    """The number of training errors, which stays fixed when `m` is solved for."""
    train_error: Share | None = None
    """In place of `errors`: their share of the rows, which then stays fixed instead."""


class _Dimension(Schema):
    vc_dim: Rows | None = None
    """The VC dimension of the class, or any larger number."""
    hypothesis_class: HypothesisClass | None = None
    """In place of `vc_dim`: a class by name."""


class FiniteClassRequest(EpsilonQuestion):
    """A question about a finite class, whose size is given in one of three ways."""

    h_size: Annotated[float, Field(ge=1)] | None = None
    """The number of hypotheses."""
    ln_h: Information | None = None
    """In place of `h_size`: its natural logarithm."""
    hypothesis_class: HypothesisClass | None = None
    """In place of `h_size`: a class by name."""


class HoeffdingRequest(FiniteClassRequest):
    """A question about the gap between true and training error in a finite class."""

    sides: Literal[1, 2] = 1
    """2 also bounds the true error from below, and gives each side half of `delta`."""


class VcRequest(_Dimension, EpsilonQuestion):
    """A question about a class of known VC dimension."""


class VcRelativeRequest(_Dimension, _CountOrShareQuestion):
    """A question about a hypothesis of known training error, in a class of known VC dimension."""


class HoldoutBoundRequest(_CountQuestion):
    """A question about a model that was scored on rows it had not seen."""

    sides: Literal[1, 2] = 1
    """2 adds `lower`, and gives each side half of `delta`."""
    candidates: Rows = 1
    """How many models were scored on these rows. `delta` is divided among them."""


class OccamBinomialRequest(_CountQuestion):
    """A question about a model with a short description."""

    bits: Information
    """The length of the model's description. It is log₂ H for a class of H equally favoured hypotheses."""


class OccamKlRequest(_CountOrShareQuestion):
    """A question about a model with a short description, whose training error may be a share."""

    bits: Information
    """The length of the model's description. It is log₂ H for a class of H equally favoured hypotheses."""


class PacBayesRequest(UpperQuestion):
    """A question about a posterior distribution over classifiers."""

    gibbs_error: Share
    """The training error, averaged over the posterior."""
    kl: Information
    """The Kullback-Leibler divergence KL(posterior ‖ prior), in nats."""


class CompressionRequest(_CountQuestion):
    """A question about a model that a few of its training rows determine."""

    kept: Count
    """The number of rows that the model is rebuilt from. `errors` counts mistakes on the others."""


class MarginRequest(EpsilonQuestion):
    """A question about a linear or kernel classifier of bounded norm.

    To absorb a bias b, use r² + 1 and ‖w‖² + b². Divide δ by the number of values of Λ/ρ that were tried.
    """

    train_error: Share | None = None
    """The share of training rows whose margin is at most `rho`. Adding `epsilon` to it gives `upper`."""
    radius: Length
    """r, with K(x, x) ≤ r² for every possible x. It is 1 for the RBF kernel."""
    norm: Length
    """Λ, the most that the norm of the weights may be."""
    rho: Length
    """ρ, the margin."""


class AdaBoostTrainingRequest(Schema):
    """Either `round_errors`, or `m` and `edge`."""

    round_errors: Annotated[list[Share], Field(min_length=1, max_length=100_000, fail_fast=True)] | None = None
    """The weighted error of each round's weak learner."""
    m: Rows | None = None
    """The number of training rows."""
    edge: Annotated[float, Field(ge=1e-6, le=0.5)] | None = None
    """γ, such that every round's weighted error is at most ½ − γ."""


class _Answer(Schema):
    bound: str
    """The name of the bound."""
    kind: Kind
    """A `guarantee` is a theorem, given the assumptions. An `illustration` is not."""
    vacuous: bool
    """Whether the bound says nothing, because it or `delta` reached 1."""
    statement: str
    """The result as a sentence, rounded so that it never overstates."""
    formula: str
    """The bound, for a true error R, k errors on m rows and q = k/m."""
    assumptions: list[str]
    """What must be true for the statement to hold."""
    warnings: list[Notice]
    """What else to know, such as that the bound is no better than guessing."""


class BoundAnswer(_Answer):
    """A bound on the true error, with every unknown filled in.

    A target that was solved for is rounded up. The warning `no_better_than_guessing` comes when the bound is at
    least ½, or 1 - 1/`classes` for a named class.
    """

    solved_for: Literal["m", "epsilon", "upper", "delta"]
    """The field that was worked out from the others."""
    m: int
    """The number of rows; when solved for, the least that is enough."""
    delta: float
    """The chance that the bound fails, clipped to 1 and never rounded down to 0."""
    ln_delta: float
    """The natural logarithm of that chance, not clipped."""
    upper: float | None
    """The most that the true error can be, clipped to 1. Null if it needs a `train_error`."""
    lower: float | None
    """The least that the true error can be, for a two-sided bound that has an `upper`."""
    h_size: int | None
    """The size of the class, or a bound on it, if that is known and is a whole number below 2^53."""
    ln_h: float | None
    """The natural logarithm of the size of the class, if known."""
    vc_dim: int | None
    """The VC dimension of the class, or a bound on it, if known."""


class EpsilonBoundAnswer(BoundAnswer):
    """A bound on the gap between true and training error, with every unknown filled in."""

    epsilon: float
    """The most by which the true error can exceed the training error. It is not clipped."""


class VcLectureAnswer(EpsilonBoundAnswer):
    """The printed formula's value, beside the proved one."""

    proved: EpsilonBoundAnswer | None
    """What the bound `vc` answers to the same question. Null if it needs over 10^15 rows."""


class AdaBoostTrainingAnswer(_Answer):
    """A bound on AdaBoost's training error."""

    product: float | None = None
    """The most that the training error can be after the given rounds."""
    exponential: float | None = None
    """The looser, exponential form of `product`."""
    rounds: int | None = None
    """The rounds after which no training error is left, given `m` and `edge`."""


class BoundDescription(Schema):
    """One bound of the calculator."""

    name: str
    """The last part of its path, `POST /v1/bounds/{name}`."""
    summary: str
    """What it bounds, and from what."""
    kind: Kind
    """A `guarantee` is a theorem, given the conditions. An `illustration` is not."""
    formula: str
    """The bound, for a true error R, k errors on m rows and q = k/m."""
    conditions: list[str]
    """What must be true for it to hold."""
    source: str
    """Whom it is due to."""
    solved_in: Literal["epsilon", "upper"] | None
    """The field that trades off against `m` and `delta`."""
    example: Json
    """A body that it accepts."""


class BoundList(Schema):
    """A page of bounds."""

    items: list[BoundDescription]
    """The bounds."""
    next_cursor: str | None
    """The `cursor` of the next page, or null on the last."""
