"""Rows for the report of a version from release 0.1.0, which kept none, taken from its dataset."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from algorithms.errors import InputError, Notices
from algorithms.planning.columns import with_targets
from algorithms.reasons.importances import ImportanceSample
from algorithms.scoring.plot_samples import PlotRows
from algorithms.units import Source
from service.datasets.references import DatasetRef
from service.errors import Unavailable
from service.models.references import VersionRef, VersionReference
from service.models.stored import StoredVersion
from service.workspace import Workspace

_MAX_ROWS, _MAX_CELLS = 500, 1 << 17
_MIN_UNSEEN_SHARE = 0.8


@dataclass(frozen=True)
class RecoveredRows:
    """What a later release would have stored with the version."""

    importance_sample: ImportanceSample | None = None
    """Of the holdout, if the hashes of the training rows single it out, and else of the whole table."""
    plot_rows: PlotRows | None = None


def _version_without_rows(stored: StoredVersion) -> VersionReference | None:
    version, bundle = stored.version(), stored.bundle()
    is_old = bundle.pipeline.targets and bundle.record.background is None
    return VersionReference(model=version.model, version=version.version) if is_old else None


def _recover(stored: StoredVersion, source: Source) -> RecoveredRows:
    version, bundle = stored.version(), stored.bundle()
    pipeline, columns = bundle.pipeline, bundle.reading.columns
    frame = with_targets(source(), version.recipe.targets)
    is_known = bundle.record.known_rows.has_row(frame, version.recipe)
    plot_rows, unseen = PlotRows.of(pipeline, columns, frame.take(np.flatnonzero(is_known))), np.flatnonzero(~is_known)
    # Where many holdout rows equal a training row, the rest are not typical of the holdout.
    if held_out := bool(version.rows.holdout) and len(unseen) >= max(2, _MIN_UNSEEN_SHARE * version.rows.holdout):
        frame = frame.take(unseen)
    most = min(_MAX_ROWS, 2 + _MAX_CELLS // len(columns))
    return RecoveredRows(ImportanceSample.of(pipeline, columns, frame, held_out, most, version.recipe.seed), plot_rows)


def recover_rows(workspace: Workspace, stored: StoredVersion) -> RecoveredRows:
    """Samples the training dataset. The result is empty if the version needs no rows, or the dataset cannot be read."""
    if (reference := workspace.call(_version_without_rows, stored)) is not None:
        with suppress(InputError, Unavailable), Notices():
            version = VersionRef.named_in(workspace, reference)
            dataset = DatasetRef.named_in(workspace, version.dataset)
            return workspace.call(_recover, stored, version.read(workspace, dataset, scored=True))
    return RecoveredRows()
