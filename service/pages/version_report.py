"""A version's report. It is made in a child process, from the version and its model file."""

from collections.abc import Iterator, Mapping

from algorithms.reasons.importances import MAX_TARGETS
from algorithms.to_onnx.pipeline import unsupported_step
from service.datasets.schemas import Dataset
from service.models.bundle import Bundle
from service.models.schemas import TargetVersion, Version
from service.models.stored import StoredVersion
from service.pages import commands, importances, options, pictures, quality, search
from service.pages.figures import Section
from service.pages.pictures import images, predictions
from service.pages.pictures.fitted_model import FittedModel
from service.pages.recovered_rows import RecoveredRows
from service.pages.rendering import Caller, render
from service.pages.wording import label, truncation
from service.store.backend import parse_document


def _sections(
    version: Version, bundle: Bundle, parts: Mapping[str, Version | TargetVersion], recovered: RecoveredRows
) -> Iterator[Section]:
    pipeline, record = bundle.pipeline, bundle.record
    model = FittedModel(
        pipeline,
        dict(pipeline.model.outline(pipeline.space)),
        None if parts else next(iter(record.plot_samples[0]), None),
        record.background,
        record.plot_rows or recovered.plot_rows,
        version.rows.train,
    )
    if version.cv:
        yield Section("Cross-validation", list(search.of_search(version.cv)))
    for index, ((name, part), series) in enumerate(zip(parts.items(), record.plot_samples, strict=False)):
        title = f"How well it predicts {label(name)}" if version.targets else "How well it predicts"
        figures = [*predictions.of_target(model, index, part.certificate), *quality.of_target(part, series)]
        yield Section(title, [*figures, *images.mistakes(None if index else record.mistakes, bool(part.classes))])
    if record.evidence:
        yield Section("What a prediction can promise", list(options.of_bundle(bundle, MAX_TARGETS)))
    if parts:
        yield Section("Which columns matter", list(importances.of_bundle(bundle, recovered.importance_sample)))
    learned = list(pictures.of_model(model))
    scale = {None: "", "log": ", on the scale of ln(target)", "log1p": ", on the scale of ln(1 + target)"}
    title = "What it learned" + scale[pipeline.target_transform]
    yield Section(title, learned if parts else [*learned, *quality.of_target(version, ())])


def _settings(version: Version) -> dict[str, str]:
    own = version.cv.candidates[version.cv.best].preprocessing if version.cv else None
    preprocessing = own or version.recipe.preprocessing
    chosen = {
        # Members have a table of their own.
        **version.algorithm.model_dump(mode="json", exclude={"members"}),
        **preprocessing.model_dump(mode="json"),
        **version.recipe.model_dump(include={"weight", "target_transform", "calibration", "costs"}),
        **version.recipe.model_dump(include={"group", "time", "repeated_rows"}, exclude_defaults=True),
        "threshold": version.threshold,
    }
    return {key: label(value, 200) for key, value in chosen.items() if value is not None}


def dataset_of(stored: StoredVersion) -> str:
    """The id of the dataset that a version was trained on."""
    return stored.version().dataset


def render_version(stored: StoredVersion, dataset: str | None, caller: Caller, recovered: RecoveredRows) -> str:
    """The report's HTML. `dataset` is the training dataset's document, from which an example row is made."""
    version, bundle = stored.version(), stored.bundle()
    trained_on = Dataset.model_validate(parse_document(dataset)) if dataset else None
    typical = commands.typical_row(trained_on.columns if trained_on else [])
    names = [target.name for target in bundle.pipeline.space.targets]
    parts = {name: version.targets[name] if version.targets else version for name in names[:MAX_TARGETS]}
    return render(
        "version.html",
        root=caller.url,
        version=version,
        dataset_name=trained_on.name if trained_on else version.dataset_name,
        parts=parts,
        refutations=stored.refutations,
        more_targets=truncation(MAX_TARGETS, len(names), "targets"),
        sections=list(_sections(version, bundle, parts, recovered)),
        settings=_settings(version),
        command=commands.prediction(version, typical, caller),
        has_key=caller.has_key,
        not_in_onnx=unsupported_step(bundle.pipeline),
    )
