"""The contract of an algorithm: frozen settings that `fit` turns into a frozen model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import JsonValue

from algorithms.errors import quote, suggestion
from algorithms.matrix import Data, FeatureSpace, Matrix
from algorithms.numerics.arrays import Array, Bools, Floats, Ints, Tagged
from algorithms.numerics.softmax import softmax
from algorithms.schema import ColumnType, ImageShape, Label, Schema, Task
from algorithms.theory.hypotheses import Domain, Hypotheses

MAX_CATEGORIES = 100

Capability = Literal["probabilities", "scores", "explain", "coverage"]

Parameters = Mapping[str, object]
"""What a model learned, as plain JSON values. Each model gives its shape as a `TypedDict`."""

Explanation = Mapping[str, object]
"""Why a row got its prediction, as plain JSON values. Each `kind` has a `TypedDict`."""

SettingValues = dict[str, JsonValue]
"""Some of an algorithm's settings, as a user would write them."""

Progress = Callable[[float], None]
"""Takes the share of a fit that is done. Cheap enough to call at every iteration."""


def ignore_progress(fraction: float) -> None:
    """For a fit that nobody watches."""


def settings_by_name(given: object, names: Sequence[str]) -> object:
    """Reads an algorithm's bare name as an object of settings. Raises `ValueError` unless it is one of `names`."""
    settings = {"name": given} if isinstance(given, str) else given
    if isinstance(settings, dict):
        if not isinstance(name := settings.get("name"), str):
            raise ValueError('Name the algorithm, as in {"name": "knn", "n_neighbors": 3}')
        if name not in names:
            raise ValueError(f"Unknown algorithm {quote(name)}. {suggestion(name, names)}")
    return settings


@dataclass(frozen=True)
class InputRequirements:
    """How an algorithm wants a table encoded."""

    scale: bool = True
    """Is sensitive to scale, so `scale: "auto"` standardises numbers."""
    native_categories: bool = False
    """Takes a categorical column as one feature of codes, with NaN for a missing or unseen category."""
    native_gaps: bool = False
    """Takes NaN for a missing number. Otherwise the median fills the gap."""
    max_categories: int = MAX_CATEGORIES
    """How many of a column's commonest categories are told apart. The others are pooled as one more."""
    sparse: bool = False
    """Takes text as `Matrix.words`. Otherwise the commonest words become dense features."""
    drop_first: bool = False
    """Has no penalty to break the tie between a column's indicators, so the first is left out."""
    derived: bool = True
    """Accepts features that the user did not name: missing-value indicators and parts of dates."""
    keep_constant: bool = False
    """Gives meaning to a column's position, so constant columns stay."""
    types: frozenset[ColumnType] = frozenset(get_args(ColumnType))
    """The types of column that it can use."""
    encoded: bool = True
    """If false, it takes `RawRows` and encodes them itself, as a model made of whole pipelines does."""


@dataclass(frozen=True)
class Size:
    """What is known of a fit before it starts."""

    task: Task
    rows: int
    """The fewest training rows that a fit will get, which in a search is a fold's."""
    features: int
    """Dense features, with one for each category. An estimate, unless all columns are whole and numeric."""
    words: int = 0
    classes: tuple[Label, ...] = ()
    categories: tuple[int, ...] = ()
    """For each column that is encoded by its categories, how many of `features` it accounts for."""
    inputs: Mapping[str, ColumnType] | None = None
    """The columns to learn from, where a recipe names them."""
    allowance: float = 1.0
    """The share of the usual work that each fit of `"auto"` may take: less where it needs more fits than usual."""
    image_shape: ImageShape | None = None
    """Set if the features are the pixels of one column of images, and nothing else."""

    @property
    def native_features(self) -> int:
        """Dense features, with one for each column of categories."""
        return self.features - sum(self.categories) + len(self.categories)


@dataclass(frozen=True)
class Fitted(Tagged):
    """A trained model: a frozen dataclass of what `numerics.arrays.pack` can store.

    Its `tag` and field names are part of the model file format. A field may hold other models, or whole
    pipelines. It is used from several threads at once, and a row's result must not depend on the rows
    around it.
    """

    @abstractmethod
    def output(self, x: Matrix) -> Array:
        """What the model says of each row, by task.

        classification  (rows, classes) scores; the first of the largest is the prediction
        regression      (rows,) values
        clustering      (rows,) int64 cluster indexes
        density         (rows,) log densities in the matrix's units, -inf for zero
        reduction       (rows, components) coordinates
        """

    @abstractmethod
    def parameters(self, space: FeatureSpace) -> Parameters:
        """What was learned, in the user's names and units, as plain JSON values."""

    @abstractmethod
    def check(self, space: FeatureSpace) -> None:
        """Raises `ValueError` unless shapes and indexes are consistent. Runs whenever a model is loaded."""

    def outline(self, space: FeatureSpace) -> Parameters:
        """The `parameters` that a report draws. A model overrides it to leave out a bulk that no page has room for."""
        return self.parameters(space)

    def probabilities(self, x: Matrix, output: Array) -> Floats:
        """(rows, classes or clusters), given `output(x)`. By default, scores are log probabilities.

        A classifier that does not offer them is still asked, as the starting point of a calibration.
        """
        return softmax(output)

    def explain(self, x: Matrix, predictions: Array, space: FeatureSpace) -> Sequence[Explanation]:
        """An exact account of each row's prediction (a class index or a value), tagged by `kind`."""
        raise NotImplementedError

    def log_density(self, x: Matrix) -> Floats:
        """For a model that is a density whatever task it serves."""
        return self.output(x)

    def distance_measure(self) -> Callable[[Floats], Floats] | None:
        """For a clustering whose distances are not Euclidean: what gives those among some dense rows."""
        return None

    def reconstruct(self, output: Floats) -> Floats:
        """For a reduction: the dense rows that these coordinates stand for."""
        raise NotImplementedError

    def hypotheses(self, domain: Domain) -> Hypotheses | None:
        """For a classifier's training bounds: its class, if that has a finite capacity.

        The class may depend on the settings and on `domain`, and on the training rows only through its `sizes`.
        """
        return None

    def head(self, target: int) -> "Fitted":
        """The model of one of several targets."""
        return self


Downdate = Callable[[Ints, Matrix], list[tuple[Fitted, Array]] | None]
"""Takes the positions of rows to leave out, and `x`, which begins with those rows. Gives what `sweep` would on the
other rows, or None if it cannot do so accurately, as when a feature is constant there."""


class Algorithm(Schema, ABC):
    """An algorithm's settings. The first line of a subclass's docstring is its summary in the catalog."""

    name: str

    model: ClassVar[type[Fitted]]
    """The class that `fit` returns."""
    tasks: ClassVar[tuple[Task, ...]]
    """What it can do; without a target, the first is the default."""
    several_targets: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False
    """Counts each row by `Data.weights`. Where the method allows, a weight of two is the row twice."""
    instance_based: ClassVar[bool] = False
    """Predicts by comparing a row with all training rows, so training metrics are taken on a sample of them."""
    textbook: ClassVar[SettingValues] = {}
    """The defaults that `preset: "textbook"` changes: no smoothing, no penalty."""
    swept: ClassVar[str | None] = None
    """The setting along which `sweep` has a shortcut."""
    downdates: ClassVar[bool] = False
    """Has a `downdate`, so the folds of a search are best run together."""
    memory_advice: ClassVar[str] = "Use fewer rows or features."
    """What to try when `memory` is more than there is."""

    @abstractmethod
    def fit(self, data: Data, progress: Progress) -> Fitted:
        """Trains a model with these settings, which `prepare` has completed."""

    def prepare(self, size: Size) -> Self:
        """These settings with the defaults that depend on the task filled in, or an `InputError`."""
        return self

    def requirements(self, task: Task) -> InputRequirements:
        """How the table is to be encoded for this task."""
        return InputRequirements()

    def check_table(self, rows: int, columns: Sequence[str]) -> None:
        """Refuses a table of the wrong shape, which a fit cannot do as it may get only some of the rows."""

    def capabilities(self, task: Task) -> frozenset[Capability]:
        """Which of `probabilities` and `explain` the model offers. The pipeline adds the others."""
        return frozenset()

    def memory(self, size: Size) -> int:
        """The bytes that a fit needs beyond a few copies of its matrix, where that is predictable."""
        return 0

    @classmethod
    def with_textbook_defaults(cls, given: SettingValues) -> SettingValues:
        """The settings that a user gave, over the `textbook` defaults."""
        return cls.textbook | given

    @classmethod
    def sweep(cls, path: Sequence[Self], data: Data, x: Matrix) -> list[tuple[Fitted, Array]]:
        """For settings that differ only in `swept`, in any order: each model and its `output(x)`.

        An override shares work among them, and must equal this loop.
        """
        models = [algorithm.fit(data, ignore_progress) for algorithm in path]
        return [(model, model.output(x)) for model in models]

    @classmethod
    def downdate(cls, path: Sequence[Self], data: Data, standardised: Bools) -> Downdate | None:
        """A shortcut across folds, if these settings have one. `data` is the whole table: dense, unweighted, no gaps.

        The `standardised` features must count as if scaled by the rows that stay.
        """
        return None

    @classmethod
    def portfolio(cls, size: Size) -> list[Self]:
        """The settings that `"auto"` should try on a supervised task of this size, simplest first."""
        return []

    @classmethod
    def draw(cls, size: Size, rng: np.random.Generator) -> Self | None:
        """Random settings for `"auto"` to try while its time budget lasts, if more tuning could pay."""
        return None

    @classmethod
    def variants(cls, task: Task) -> list[SettingValues]:
        """Settings that between them reach every kernel, for warming the cache and for the common tests."""
        return [{}]
