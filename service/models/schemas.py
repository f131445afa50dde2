"""Algorithms, models, versions and aliases as the API takes and shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from algorithms.base import Capability
from algorithms.errors import Notice
from algorithms.guarantees.certificate import Certificate, ClassifierCertificate, RegressorCertificate
from algorithms.planning.recipe import AnyAlgorithm, Recipe
from algorithms.schema import ColumnType, Json, Label, Schema, Task
from algorithms.scoring.metrics import SplitMetrics
from algorithms.selection.results import CrossValidation
from algorithms.theory.shares import Delta
from service.datasets.schemas import Rows
from service.jobs.schemas import Job, TimeLimit
from service.tables.schemas import Shape, for_images
from service.web.answers import Page, PageOptions

VersionTask = Literal[Task, "multi_target"]
VersionNumber = Annotated[int, Field(ge=1, le=10**9 - 1)]
_ErrorLimit = Annotated[float, Field(ge=0, le=1)]

MAX_TAGS = 50
_Description = Annotated[str, Field(max_length=5000)]
_TagName = Annotated[str, Field(min_length=1, max_length=100)]
_TagValue = Annotated[str, Field(max_length=500)]
_Tags = Annotated[dict[_TagName, _TagValue], Field(max_length=MAX_TAGS)]


class AlgorithmDescription(Schema):
    """An entry of the catalog."""

    name: str
    """What a recipe calls it."""
    summary: str
    """What it does, in a line."""
    tasks: list[Task]
    """What it can be used for."""
    takes_weights: bool
    """Whether a recipe may give it a `weight` column."""
    hyperparameters: Json
    """Its settings, as JSON Schema."""


class AlgorithmPage(Page):
    """The whole catalog."""

    items: list[AlgorithmDescription]
    """Every algorithm."""


def _form_of(dataset: object) -> str:
    return "a table" if isinstance(dataset, dict | Rows) else "a name"


class DatasetRecipe(Recipe, TimeLimit):
    """A dataset, and how to train and judge a model on it."""

    dataset: Annotated[Annotated[str, Tag("a name")] | Annotated[Rows, Tag("a table")], Discriminator(_form_of)]
    """An id or a name, or a small table typed in place, which is stored as a dataset."""


class RecipeRequest(DatasetRecipe):
    """A dataset, how to train and judge a model on it, and what to note on the version."""

    # A version's resolved recipe has neither, so that a study takes it too.
    description: _Description | None = Field(default=None, exclude_if=lambda text: text is None)
    """Your own words about the version. Like `tags`, they have no effect on the model or its certificate."""
    tags: _Tags = Field(default_factory=dict, exclude_if=lambda tags: not tags)
    """Your own labels for the version, as in `{"commit": "9f2c1e7"}`."""


class NotesChange(Schema):
    """A JSON merge patch of a version's description and tags. What is left out stays."""

    description: _Description | None = None
    """Replaces the description; `null` removes it."""
    tags: Annotated[dict[_TagName, _TagValue | None], Field(max_length=2 * MAX_TAGS)] | None = Field(
        default_factory=dict
    )
    """Tags to set, with `null` for one to remove. `null` in place of them all removes every tag."""


class Input(Schema):
    """A column that a prediction must supply."""

    name: str
    """The column's name."""
    type: ColumnType
    """What it holds. An `image` is sent as a PNG or JPEG file in base64, of any size."""
    image_shape: Shape | None = for_images()
    """The height, width and channels to which an image is brought."""


class RowCounts(Schema):
    """How the rows were divided."""

    train: int
    """The rows that the stored model was fitted on."""
    holdout: int
    """The rows that it was tested on."""


class MultiTargetCertificate(Schema):
    """A certificate for each of several targets. Each has its own δ."""

    task: Literal["multi_target"] = "multi_target"
    """Tags the kind of certificate."""
    targets: dict[str, Certificate]
    """By the target's name."""


AnyCertificate = Annotated[
    ClassifierCertificate | RegressorCertificate | MultiTargetCertificate, Field(discriminator="task")
]


class TargetSchema(Schema):
    """What one of several targets is."""

    task: Task
    """How it is predicted."""
    classes: list[Label] | None
    """Its classes, in the order of probabilities and scores."""


class TargetVersion(TargetSchema):
    """The part of a version that concerns one of several targets."""

    metrics: SplitMetrics
    """How well it is predicted."""
    certificate: Certificate | None
    """How wrong its predictions can be."""


class VersionSchema(Schema):
    """What a caller needs in order to predict."""

    task: VersionTask
    """What the predictions are."""
    inputs: list[Input]
    """The columns to send, in the order that unnamed rows follow."""
    classes: list[Label] | None
    """A classifier's classes, in the order of probabilities and scores."""
    capabilities: list[Capability]
    """The options that a prediction may ask for."""
    targets: dict[str, TargetSchema] | None
    """Present when there are several targets."""


class VersionDescription(VersionSchema):
    """A version before the registry has named, numbered and dated it."""

    algorithm: AnyAlgorithm
    """The algorithm that was fitted, with every setting resolved."""
    threshold: float | None
    """The probability from which the positive class is predicted, if the recipe set or tuned one."""
    request: Json
    """The recipe as it was sent."""
    recipe: RecipeRequest
    """The recipe resolved. Posting it again trains the same model."""
    dataset: str
    """The id of the dataset that it was trained on."""
    dataset_name: str | None = None
    """That dataset's name. Absent from a version of release 0.1.0."""
    description: _Description | None = None
    """Your own words about it."""
    tags: _Tags = Field(default_factory=dict)
    """Your own labels for it."""
    rows: RowCounts
    """How many rows it was fitted and tested on."""
    metrics: SplitMetrics | None
    """How well it does. With several targets, see `targets`."""
    cv: CrossValidation | None
    """Cross-validation on the training rows."""
    certificate: AnyCertificate | None
    """How wrong it can be. Only a supervised model with a holdout has one."""
    targets: dict[str, TargetVersion] | None  # type: ignore[assignment]
    """Present when there are several targets."""
    fit_seconds: float
    """How long the final fit took."""
    warnings: list[Notice]
    """What was decided for you, or looks wrong."""


class Version(VersionDescription):
    """A trained model. Only its description and tags ever change."""

    model: str
    """The model's name."""
    version: int
    """Counts from 1, and is never reused."""
    created_at: datetime
    """When it was stored."""


class VersionPage(Page):
    """A page of a model's versions."""

    items: list[Version]
    """The versions, newest first."""


class TrainingJob(Job):
    """A job that trains and stores a version."""

    kind: Literal["training"]
    """Tags the kind of job."""
    result: Version | None
    """The new version, once the job has succeeded."""


class VersionSummary(Schema):
    """A version in a line."""

    task: VersionTask
    """What the predictions are."""
    algorithm: str
    """The name of the algorithm that was fitted."""
    statement: str
    """Its certificate's statement, or a sentence that says that there is none, or one for each target."""
    description: str | None
    """Your own words about it."""
    tags: dict[str, str]
    """Your own labels for it."""


class MonitorSummary(Schema):
    """What a model's monitor says of the version that answers."""

    version: int
    """That version's number."""
    status: Literal["unrefuted", "refuted", "no_certificate"] | None
    """As in the version's `/monitor`; `null` before its first row."""
    statement: str
    """The status in plain words."""
    drifted: list[str]
    """The columns that have moved, and have not moved back."""


class ModelOptions(PageOptions):
    """The options of the list of models."""

    summaries: bool = False
    """Adds a summary of each model's latest version, and of its monitor."""


class Model(Schema):
    """A name for a series of versions."""

    name: str
    """The model's name."""
    latest_version: int
    """The highest version that exists."""
    aliases: dict[str, int]
    """The version that each alias points at."""
    latest: VersionSummary | None = Field(default=None, exclude_if=lambda summary: summary is None)
    """Present in a list that was asked for `summaries`."""
    monitor: MonitorSummary | None = Field(default=None, exclude_if=lambda summary: summary is None)
    """Present in such a list, if the model has a monitor."""


class ModelPage(Page):
    """A page of models."""

    items: list[Model]
    """The models, newest first."""


class AliasRequest(Schema):
    """Where an alias should point, and the conditions on which it may move."""

    version: VersionNumber
    """The version to point at."""
    expected_version: VersionNumber | None = None
    """Moves the alias only if it points here now; `null` if it must not exist yet."""
    max_error: _ErrorLimit | None = None
    """For a classifier, the most that `error_bound_after_selection` may be."""
    max_half_width: Annotated[float, Field(ge=0)] | None = None
    """For a regressor, the most that `half_width_after_selection` may be."""
    max_cost: Annotated[float, Field(ge=0)] | None = None
    """For a version trained with `costs`, the most that `cost_bound_after_selection` may be."""
    max_class_error: Annotated[dict[str, _ErrorLimit], Field(min_length=1, max_length=1000)] | None = None
    """By class, the most that its `error_bound_after_selection` in `per_class` may be."""
    max_segment_error: _ErrorLimit | None = None
    """For a version trained with `segments`, the most that any one's `error_bound_after_selection` may be."""
    delta: Delta = 0.05
    """The δ at which those figures are computed."""
    require_better: bool = False
    """Moves the alias only to a monitor's challenger that has been shown to be better than the version it replaces."""
    allow_estimate: bool = False
    """Lets a certificate that is no guarantee, or has been refuted, pass."""
    force: bool = False
    """Moves the alias even if the new version needs other inputs or offers less."""
    reason: Annotated[str, Field(max_length=1000)] | None = None
    """Why the alias moves, for its history."""

    @property
    def has_gate(self) -> bool:
        """Whether the version's certificate must meet a limit."""
        limits = self.max_error, self.max_half_width, self.max_cost, self.max_class_error, self.max_segment_error
        return any(limit is not None for limit in limits)


class Alias(Schema):
    """A movable name for a version."""

    model: str
    """The model's name."""
    alias: str
    """The alias."""
    version: int
    """Where it points."""
    previous_version: int | None
    """Where it pointed before."""


class CertifiedFigure(Schema):
    """A figure of the certificate of the version that an alias was moved to."""

    condition: str | None
    """The field that set the limit which it met; `null` if the move had no limits."""
    target: str
    """The target that the figure is about."""
    figure: str
    """Which of its certificate's figures it is."""
    value: float
    """That figure, at the request's δ or, without limits, at the version's own."""
    kind: Literal["guarantee", "estimate"]
    """An estimate if the certificate was one, or had been refuted."""


class MoveDetails(Schema):
    """Who changed an alias, why, and on what conditions."""

    reason: str | None = None
    """As the request gave it."""
    conditions: Json = Field(default_factory=dict)
    """The request's other fields, besides `version`."""
    key_id: str | None = None
    """The first 8 hexadecimal digits of the SHA-256 of the caller's key; `null` if the server had no keys."""
    certified: list[CertifiedFigure] = Field(default_factory=list)
    """The figure that met each limit, for each target. Of the segments, the worst. Without limits, the main ones."""


class AliasMove(MoveDetails):
    """One change to an alias."""

    version: int | None
    """Where it pointed from then on; `null` if it was removed."""
    moved_at: datetime
    """When."""


class AliasHistory(Page):
    """A page of an alias's changes."""

    items: list[AliasMove]
    """The changes, newest first."""


RefutationSource = Literal["evaluation", "monitor"]


class Refutation(Schema):
    """A finding that a version's certificate does not hold for later rows."""

    source: RefutationSource
    """What found it."""
    reference: str
    """An evaluation's dataset id, or a monitor's number. That follows `imported:` if it came with an import."""
    message: str
    """What was certified, and what the rows showed."""
    refuted_at: datetime
    """When it was recorded."""


class RefutationPage(Page):
    """A page of a version's refutations."""

    items: list[Refutation]
    """The refutations, newest first."""
