"""Naive Bayes over numbers, categories and words together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self, TypedDict

import numpy as np
from pydantic import Field

from algorithms.base import Algorithm, Capability, Fitted, InputRequirements, Progress, SettingValues, Size
from algorithms.classification.likelihoods.base import FeatureLikelihood, Likelihood, by_class
from algorithms.classification.likelihoods.discrete import Bernoullis, Categoricals, Multinomials
from algorithms.classification.likelihoods.gaussian import Gaussians
from algorithms.matrix import ClassWeight, Data, FeatureSpace, Matrix, check_class_weight
from algorithms.numerics.arrays import Array, Floats, require, require_shape
from algorithms.schema import Label, Task
from algorithms.theory.hypotheses import Domain, Hypotheses, polynomials
from algorithms.theory.wording import counted


class NaiveBayesParameters(TypedDict):
    priors: dict[str, float]
    features: list[FeatureLikelihood]


class FeatureEvidence(TypedDict):
    feature: str
    value: Label
    log_odds: float
    log_likelihoods: dict[str, float]


EvidenceExplanation = TypedDict(
    "EvidenceExplanation",
    {
        "kind": Literal["evidence"],
        "class": Label,
        "against": Label,
        "log_priors": dict[str, float],
        "evidence": list[FeatureEvidence],
    },
)


@dataclass(frozen=True)
class NaiveBayesModel(Fitted):
    """The priors of the classes, and a likelihood for each kind of feature."""

    tag = "naive_bayes"

    priors: Floats
    gaussians: Gaussians | None
    bernoullis: Bernoullis | None
    counts: Multinomials | None
    categories: Categoricals | None
    words: Multinomials | None

    @cached_property
    def _likelihoods(self) -> list[Likelihood]:
        parts = self.gaussians, self.bernoullis, self.counts, self.categories, self.words
        return [part for part in parts if part is not None]

    @cached_property
    def _log_priors(self) -> Floats:
        return np.log(self.priors)

    def output(self, x: Matrix) -> Array:
        scores = np.full((len(x), len(self.priors)), self._log_priors)
        for likelihood in self._likelihoods:
            scores += likelihood.total(x)
        return scores

    def explain(self, x: Matrix, predictions: Array, space: FeatureSpace) -> list[EvidenceExplanation]:
        def explain_row(row: int, predicted: int) -> EvidenceExplanation:
            terms = [term for likelihood in self._likelihoods for term in likelihood.terms(x, row, space)]
            scores = sum((logs for _, _, logs in terms), self._log_priors)
            rival = int(np.where(np.arange(len(scores)) == predicted, -np.inf, scores).argmax())
            evidence: list[FeatureEvidence] = [
                {
                    "feature": space.features[index].name,
                    "value": value,
                    "log_odds": float(logs[predicted] - logs[rival]),
                    "log_likelihoods": by_class(space, logs),
                }
                for index, value, logs in sorted(terms, key=lambda term: -abs(term[2][predicted] - term[2][rival]))
            ]
            return {
                "kind": "evidence",
                "class": space.classes[predicted],
                "against": space.classes[rival],
                "log_priors": by_class(space, self._log_priors),
                "evidence": evidence,
            }

        return [explain_row(row, predicted) for row, predicted in enumerate(predictions.tolist())]

    def parameters(self, space: FeatureSpace) -> NaiveBayesParameters:
        features = [entry for likelihood in self._likelihoods for entry in likelihood.describe(space)]
        return {"priors": by_class(space, self.priors), "features": features}

    def hypotheses(self, domain: Domain) -> Hypotheses | None:
        """The log odds are linear in each number and its square, each word, each category and each gap."""
        if domain.mixed:
            return None if self.gaussians is None else polynomials(domain.features, 2)
        squares = 0 if self.gaussians is None else self.gaussians.means.shape[1]
        terms = sum(levels or 1 for levels in domain.levels) + squares + domain.gaps
        return Hypotheses(f"naive Bayes rules, which are hyperplanes in {counted(terms, 'term')}", vc_dim=terms + 1)

    def check(self, space: FeatureSpace) -> None:
        require_shape(self.priors, len(space.classes))
        require(((self.priors > 0) & (self.priors <= 1)).all(), "positive priors")
        for likelihood in self._likelihoods:
            likelihood.check(space)


class NaiveBayes(Algorithm):
    """Bayes' rule with features that are independent given the class; quick, and good on text.

    Maximises the joint likelihood P(y) Π P(x_j | y), with `alpha` added to every count. Categories are
    categorical and words multinomial. A missing value is left out of the product.

    `parameters` has `priors` by class, and `features`: `{feature, likelihood}` with `means` and `variances`, or
    `probabilities`, each by class. For a categorical column those are lists in the order of `categories`. An
    explanation is `{kind: "evidence", class, against, log_priors, evidence: [{feature, value, log_odds,
    log_likelihoods}]}`, strongest first, where `log_odds` is for the predicted class against its best rival. A
    class's log prior and log likelihoods add up to its score.

    Variances have divisor n, and are at least 1e-12 of the column's. A constant column is passed over, and a class
    without any value in a column gets the column's overall Gaussian. `bernoulli` and `multinomial` take no dates.

    Scores are log joint likelihoods in your units, and ties go to the first class. The log of a zero probability
    counts as -1,000,000, so when every class is ruled out, the one with the fewest impossible values wins.

    A fit is one pass over the rows. The model holds one or two numbers for each class and each number, category or
    word.
    """

    name: Literal["naive_bayes"] = "naive_bayes"
    alpha: Annotated[float, Field(ge=0, le=1e12)] = 1.0
    """Added to each count: 1 is Laplace smoothing, and 0 maximum likelihood. Priors are not smoothed."""
    numeric: Literal["gaussian", "bernoulli", "multinomial"] = "gaussian"
    """Takes numeric columns as measurements, as yes or no, or as counts of one multinomial."""
    binarize: Annotated[float, Field(ge=-1e100, le=1e100)] = 0.0
    """For `bernoulli`, a number above this is a yes."""
    var_smoothing: Annotated[float, Field(ge=0, le=1e3)] = 1e-9
    """For `gaussian`, the share of a column's own overall variance that is added to each class's."""
    class_weight: ClassWeight = None
    """A factor on each named class's prior, or `balanced` for equal priors."""

    model = NaiveBayesModel
    tasks: ClassVar[tuple[Task, ...]] = ("classification",)
    takes_weights = True
    textbook: ClassVar[SettingValues] = {"alpha": 0.0, "var_smoothing": 0.0}
    memory_advice: ClassVar[str] = "Use fewer classes or features."

    def prepare(self, size: Size) -> Self:
        check_class_weight(self.class_weight, size.classes)
        return self

    def requirements(self, task: Task) -> InputRequirements:
        # A date is neither a yes nor a count.
        types = InputRequirements.types if self.numeric == "gaussian" else InputRequirements.types - {"datetime"}
        return InputRequirements(scale=False, native_categories=True, native_gaps=True, sparse=True, types=types)

    def capabilities(self, task: Task) -> frozenset[Capability]:
        return frozenset({"probabilities", "explain"})

    def memory(self, size: Size) -> int:
        return 64 * len(size.classes) * (size.features + size.words)

    def fit(self, data: Data, progress: Progress) -> NaiveBayesModel:
        return self.fit_weighted(data, data.row_weights())

    def fit_weighted(self, data: Data, weights: Floats) -> NaiveBayesModel:
        """Counts each row as often as `weights` says, in place of its own weight."""
        # The encoder puts numbers first. A categorical column that is all gaps has no levels.
        count = sum(feature.kind == "number" for feature in data.space.features)
        categories = [index for index, feature in enumerate(data.space.features) if feature.levels]
        numeric, alpha = self.numeric if count else None, self.alpha
        priors = np.bincount(data.y, weights) * data.class_factors(self.class_weight)
        return NaiveBayesModel(
            priors / priors.sum(),
            Gaussians.fit(data, weights, count, self.var_smoothing) if numeric == "gaussian" else None,
            Bernoullis.fit(data, weights, count, alpha, self.binarize) if numeric == "bernoulli" else None,
            Multinomials.fit_numbers(data, weights, count, alpha) if numeric == "multinomial" else None,
            Categoricals.fit(data, weights, categories, alpha) if categories else None,
            Multinomials.fit_words(data, weights, alpha) if data.x.words is not None else None,
        )

    @classmethod
    def portfolio(cls, size: Size) -> list[Self]:
        return [cls(), cls(alpha=0.1)] if size.words else [cls()]

    @classmethod
    def variants(cls, task: Task) -> list[SettingValues]:
        return [{}, {"numeric": "bernoulli", "binarize": 40.0, "alpha": 0.0}]
