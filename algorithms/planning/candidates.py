"""From a recipe's algorithm, grid or `auto` to the settings that a search will try."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from algorithms.base import Algorithm, Capability, InputRequirements, Size
from algorithms.catalog import CATALOG
from algorithms.ensembles.ensemble import Ensemble, Member
from algorithms.errors import InputError, gibibytes
from algorithms.features.categories import likely_pools
from algorithms.features.encoder import Preprocessing
from algorithms.features.frame import NUMBER_TYPES, Frame
from algorithms.features.images import image_columns, image_shape
from algorithms.features.numbers import MAX_POLYNOMIAL_TERMS, polynomial_terms
from algorithms.features.target_encoding import encoded_width
from algorithms.features.words import MAX_DENSE_WORDS, MAX_SPARSE_WORDS
from algorithms.pipeline import capabilities
from algorithms.planning.grids import check_grid_size, grid_points
from algorithms.planning.portfolio import portfolio, quick_start, random_settings
from algorithms.planning.recipe import Auto, Candidate, NamedCandidate, Recipe
from algorithms.schema import ImageShape
from algorithms.scoring.metrics import Metric

# The encoded matrix, the parts that it was joined from, and a working copy.
_MATRIX_COPIES = 3
_NEW_WORDS_A_TEXT = 4


@dataclass(frozen=True)
class SearchLimits:
    """What the server allows one job."""

    candidates: int = 1000
    memory_bytes: int = 1 << 62


@dataclass(frozen=True)
class ResolvedCandidate:
    """A candidate's settings, and the reason why it cannot run if that is known already."""

    algorithm: Algorithm
    preprocessing: Preprocessing | None = None
    """Where it has its own."""
    refusal: InputError | None = None
    memory: int = 0
    """The bytes that its fit is expected to need."""

    def written(self) -> NamedCandidate:
        """The candidate as a resolved recipe lists it."""
        return NamedCandidate(algorithm=self.algorithm, preprocessing=self.preprocessing)


@dataclass(frozen=True)
class RequestedCandidate:
    """One point of a grid, or `auto`, before it is checked against the table."""

    algorithm: Algorithm | Auto
    preprocessing: Preprocessing | None = None


def learners_in(algorithm: Algorithm) -> list[Algorithm]:
    """An ensemble's members, or else the algorithm itself."""
    return [member.algorithm for member in algorithm.members] if isinstance(algorithm, Ensemble) else [algorithm]


def with_preset(preprocessing: Preprocessing, preset: str | None) -> Preprocessing:
    """The steps, with the defaults that the recipe's preset changes."""
    if preset == "textbook" and "scale" not in preprocessing.model_fields_set:
        return preprocessing.model_copy(update={"scale": "none"})
    return preprocessing


def _check_count(count: int, limit: int, field: str, remedy: str) -> None:
    if count > limit:
        message = f"The search has more candidates than the limit of {limit:,}. {remedy}"
        raise InputError("too_many_candidates", message, [field])


def expand(recipe: Recipe, limit: int) -> list[RequestedCandidate]:
    """The candidates in the recipe's order, each grid in row-major order."""
    entries = recipe.candidates or [Candidate(algorithm=recipe.algorithm or Auto(), grid=recipe.grid)]
    count = sum(math.prod(map(len, (entry.grid or {}).values())) for entry in entries)
    _check_count(count, limit, "grid", "Try fewer values.")
    check_grid_size(entries)
    expanded: list[RequestedCandidate] = []
    for entry in entries:
        if not isinstance(entry.algorithm, Auto):
            points = grid_points(entry.algorithm, entry.preprocessing, entry.grid or {}, recipe)
            expanded += [RequestedCandidate(*point) for point in points]
        elif entry.grid:
            raise InputError("invalid_setting", "A grid needs a named algorithm.", ["grid"])
        else:
            expanded.append(RequestedCandidate(entry.algorithm, entry.preprocessing))
    return expanded


@dataclass(frozen=True)
class Width:
    """How many features a table's columns become, near enough to judge time and memory by."""

    numbers: int
    dates: int
    categories: tuple[int, ...]
    """The distinct values of each column of categories."""
    texts: tuple[int, ...]
    """The likely vocabulary of each text column."""
    images: tuple[ImageShape, ...] = ()

    @classmethod
    def of(cls, frame: Frame, features: Sequence[str]) -> "Width":
        """Counts the distinct values of the features."""
        types = [frame.columns[name].type for name in features]
        categories, texts = [], []
        for name, kind in zip(features, types, strict=True):
            if kind in NUMBER_TYPES or kind == "image":
                continue
            distinct = int(np.count_nonzero(np.bincount(frame.labels(name).codes + 1)))
            if kind == "text":
                texts.append(min(MAX_SPARSE_WORDS, _NEW_WORDS_A_TEXT * distinct))
            else:
                categories.append(distinct)
        images = tuple(image_shape(frame, name) for name in image_columns(frame, features))
        return cls(types.count("numeric"), types.count("datetime"), tuple(categories), tuple(texts), images)

    def apply(self, size: Size, requirements: InputRequirements, preprocessing: Preprocessing) -> Size:
        """`size` with the features and words that an algorithm gets. Refuses a polynomial of too many terms."""
        if (terms := polynomial_terms(self.numbers, preprocessing.polynomial)) > MAX_POLYNOMIAL_TERMS:
            message = f"That degree makes over {MAX_POLYNOMIAL_TERMS:,} terms. Lower it, or use fewer features."
            raise InputError("too_many_features", message, ["preprocessing", "polynomial"])
        requirements, effects = preprocessing.adjust(requirements), encoded_width(len(size.classes))
        plain = [distinct for distinct in self.categories if not preprocessing.encodes_by_target(distinct)]
        kept = tuple(min(requirements.max_categories, distinct) for distinct in plain)
        dense = terms + effects * (len(self.categories) - len(plain)) + sum(kept) + sum(map(math.prod, self.images))
        dense += self.numbers + self.dates
        has_others = self.numbers or self.dates or self.categories or self.texts
        if len(self.images) == 1 and not has_others and preprocessing.pca is None:
            size = replace(size, image_shape=self.images[0])
        size = replace(size, categories=() if preprocessing.pca else tuple(count for count in kept if count > 1))
        if requirements.sparse:
            return replace(size, features=dense, words=sum(self.texts))
        features = dense + sum(min(MAX_DENSE_WORDS, words) for words in self.texts)
        count = preprocessing.pca
        return replace(size, features=features if count is None or count < 1 else min(features, int(count)))


@dataclass(frozen=True)
class CandidateCheck:
    """What a candidate must be able to do."""

    size: Size
    """Of the smallest fit; `width` supplies the features."""
    most_rows: int
    width: Width
    targets: int
    required: Sequence[Capability]
    limits: SearchLimits
    preprocessing: Preprocessing
    """The recipe's."""
    preset: str | None
    weighted: bool = False
    calibrated: bool = False
    metric: Metric = "rmse"
    time_budget: float | None = None
    seed: int = 0

    def resolve(self, candidates: Sequence[RequestedCandidate]) -> list[ResolvedCandidate]:
        """Expands `auto` and checks each candidate. Raises the first refusal if none is left to run."""
        resolved: list[ResolvedCandidate] = []
        count, remedy = 0, "An ensemble counts as its members."
        for candidate in candidates:
            own = candidate.preprocessing and with_preset(candidate.preprocessing, self.preset)
            if isinstance(candidate.algorithm, Auto):
                more = self._portfolio(own)
                remedy = f'Each "auto" counts as {len(more)}.'
            else:
                more = [self._check(candidate.algorithm, own)]
            resolved += more
            count += sum(len(learners_in(added.algorithm)) for added in more)
            _check_count(count, self.limits.candidates, "candidates", remedy)
        refusals = [candidate.refusal for candidate in resolved if candidate.refusal is not None]
        if not resolved:
            raise InputError("no_candidates", "auto has nothing to try on this table. Name an algorithm.")
        if len(refusals) == len(resolved):
            raise refusals[0]
        return resolved

    def _check(self, algorithm: Algorithm, own: Preprocessing | None) -> ResolvedCandidate:
        preprocessing = own or self.preprocessing
        try:
            prepared = self._prepare(algorithm, preprocessing)
            if lacking := set(self.required) - capabilities(prepared, self.size.task, self.calibrated) - {"coverage"}:
                message = f"This recipe needs {' and '.join(sorted(lacking))}, which {algorithm.name} does not offer."
                if "probabilities" in lacking and self.size.task == "classification":
                    message += ' With calibration: "sigmoid" it has probabilities.'
                raise InputError("missing_capability", message, ["algorithm"])
            need = self._memory(prepared, preprocessing)
            if need > self.limits.memory_bytes:
                advice = "Upload with a smaller image_size." if self.width.images else algorithm.memory_advice
                raise InputError(
                    "memory_limit",
                    f"{algorithm.name} would need about {gibibytes(need)} of memory for {self.most_rows:,} rows, and "
                    f"a job may use {gibibytes(self.limits.memory_bytes)}. {advice}",
                    ["algorithm"],
                )
        except InputError as refusal:
            return ResolvedCandidate(algorithm, own, refusal)
        return ResolvedCandidate(prepared, own, memory=need)

    def _prepare(self, algorithm: Algorithm, preprocessing: Preprocessing) -> Algorithm:
        if self.targets > 1 and not algorithm.several_targets:
            able = " or ".join(name for name, kind in CATALOG.items() if kind.several_targets)
            raise InputError("one_target", f"{algorithm.name} takes one target. For several, use {able}.", ["target"])
        if self.weighted and not algorithm.takes_weights:
            able = ", ".join(name for name, kind in CATALOG.items() if kind.takes_weights)
            raise InputError("weights_unsupported", f"{algorithm.name} takes no weights. These do: {able}.", ["weight"])

        def prepare_member(member: Member) -> Member:
            steps = with_preset(member.preprocessing or preprocessing, self.preset)
            return member.model_copy(
                update={"algorithm": self._prepare(member.algorithm, steps), "preprocessing": steps}
            )

        if isinstance(algorithm, Ensemble):
            return algorithm.with_members(prepare_member, self.size.task)
        return algorithm.prepare(self.width.apply(self.size, algorithm.requirements(self.size.task), preprocessing))

    def _memory(self, algorithm: Algorithm, preprocessing: Preprocessing) -> int:
        if isinstance(algorithm, Ensemble):
            # A member that has been fitted may keep all that it needed: its trees, or its encoded rows.
            members = algorithm.members
            return sum(self._memory(member.algorithm, member.preprocessing or preprocessing) for member in members)
        size = replace(self.size, rows=self.most_rows)
        requirements = algorithm.requirements(size.task)
        size = self.width.apply(size, requirements, preprocessing)
        width = size.native_features if requirements.native_categories else size.features
        return algorithm.memory(size) + _MATRIX_COPIES * 8 * size.rows * width

    def _portfolio(self, own: Preprocessing | None) -> list[ResolvedCandidate]:
        """What `auto` stands for on this table, less whatever cannot run."""
        size = self.width.apply(self.size, InputRequirements(sparse=True), own or self.preprocessing)

        def check_all(algorithms: Iterable[Algorithm]) -> Iterable[ResolvedCandidate]:
            return (self._check(algorithm, self._steps_for(algorithm, own)) for algorithm in algorithms)

        def runnable(candidates: Iterable[ResolvedCandidate]) -> Iterable[ResolvedCandidate]:
            return (candidate for candidate in candidates if candidate.refusal is None)

        checked = list(check_all(portfolio(size, self.metric, self.targets)))
        if not (usual := list(runnable(checked))) or self.time_budget is None:
            return usual or checked
        room = max(0, self.limits.candidates - len(usual))
        first = list(runnable(check_all(quick_start(size))))[:room]
        drawn = islice(random_settings(size, self.time_budget, self.seed), room - len(first))
        return [*first, *usual, *runnable(check_all(drawn))]

    def _steps_for(self, algorithm: Algorithm, own: Preprocessing | None) -> Preprocessing | None:
        """Adds target encoding where the algorithm would pool categories, unless the recipe says how to treat them."""
        steps, most = own or self.preprocessing, max(self.width.categories, default=0)
        is_told = {"target_encoding", "max_categories"} & steps.model_fields_set
        cap = algorithm.requirements(self.size.task).max_categories
        if is_told or self.targets > 1 or not likely_pools(most, self.size.rows, cap):
            return own
        return steps.model_copy(update={"target_encoding": "auto"})
