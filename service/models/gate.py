"""The gate: the limits that a version's certificate must meet before an alias points at it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from algorithms.errors import InputError, quote
from algorithms.guarantees.certificate import Certificate, ClassifierCertificate
from algorithms.scoring.costs import class_finder
from algorithms.theory.wording import confidence
from service.errors import Conflict
from service.models import refutations
from service.models.schemas import AliasRequest, CertifiedFigure
from service.store.records import MonitorRecord, VersionRecord, WatchRecord

_WHY_INAPPLICABLE = {
    "max_error": "applies to classification, which this version does not do",
    "max_class_error": "applies to classification, which this version does not do",
    "max_half_width": "applies to regression, which this version does not do",
    "max_cost": 'needs a version that was trained with "costs"',
    "max_segment_error": 'needs a version that was trained with "segments"',
}


class _LimitedFigure(NamedTuple):
    """A figure of a certificate, and the limit that a request sets on it."""

    condition: str
    figure: str
    bound: float | None
    limit: float
    rows: int
    """The holdout rows behind the figure."""


def _class_figures(certificate: ClassifierCertificate, limits: Mapping[str, float]) -> Iterator[_LimitedFigure]:
    lines = {line.label: line for line in certificate.per_class}
    find = class_finder(list(lines), "max_class_error")
    for name, limit in limits.items():
        with suppress(InputError):  # it may be another target's
            line = lines[find(name)]
            figure = f"error_bound_after_selection of the class {quote(line.label)}"
            yield _LimitedFigure("max_class_error", figure, line.error_bound_after_selection, limit, line.rows)


def _overall_figures(certificate: Certificate) -> Iterator[tuple[str, str, float | None]]:
    """For each figure about all rows, the field that limits it, its name and its value."""
    if not isinstance(certificate, ClassifierCertificate):
        yield "max_half_width", "half_width_after_selection", certificate.half_width_after_selection
        return
    yield "max_error", "error_bound_after_selection", certificate.error_bound_after_selection
    if certificate.cost_bound is not None:
        yield "max_cost", "cost_bound_after_selection", certificate.cost_bound_after_selection


def main_figures(certificates: Mapping[str, Certificate]) -> list[CertifiedFigure]:
    """The overall figures, which an alias's history keeps for a move that set no limit."""
    return [
        CertifiedFigure(condition=None, target=target, figure=figure, value=bound, kind=certificate.kind)
        for target, certificate in certificates.items()
        for _, figure, bound in _overall_figures(certificate)
        if bound is not None
    ]


def _limited_figures(certificate: Certificate, request: AliasRequest) -> Iterator[_LimitedFigure]:
    """The certificate's figures on which the request sets a limit."""
    for condition, figure, bound in _overall_figures(certificate):
        if (limit := getattr(request, condition)) is not None:
            yield _LimitedFigure(condition, figure, bound, limit, certificate.holdout_rows)
    if isinstance(certificate, ClassifierCertificate) and request.max_class_error:
        yield from _class_figures(certificate, request.max_class_error)
    if certificate.segments and (limit := request.max_segment_error) is not None:
        worst = max(certificate.segments, key=lambda segment: segment.error_bound_after_selection)
        figure = f"error_bound_after_selection of {worst.name}"
        yield _LimitedFigure("max_segment_error", figure, worst.error_bound_after_selection, limit, worst.rows)


def check_certificate(certificate: Certificate, request: AliasRequest, target: str = "") -> list[CertifiedFigure]:
    """The figures that meet the request's limits, or else a `Conflict`. The certificate is at the request's δ."""
    certified = []
    for condition, figure, bound, limit, rows in _limited_figures(certificate, request):
        if certificate.kind != "guarantee" and not request.allow_estimate:
            message = f"The certificate is an estimate. {certificate.assumptions[0]} Pass allow_estimate to accept it."
            raise Conflict("no_guarantee", message)
        if bound is None or bound > limit:
            raise Conflict(
                "guarantee_too_weak",
                f"With {confidence(request.delta)} confidence, {figure} is "
                f"{'unbounded' if bound is None else format(bound, '.4g')}, above the limit of {limit:g}. It rests on "
                f"{rows:,} holdout rows at their use number {certificate.holdout_uses:,}. "
                "Train a better model, or certify on more or fresh rows.",
            )
        certified.append(
            CertifiedFigure(condition=condition, target=target, figure=figure, value=bound, kind=certificate.kind)
        )
    return certified


def check_limits_apply(certificates: Mapping[str, Certificate], request: AliasRequest) -> None:
    """Refuses a limit that none of the targets' certificates could fail."""
    if classifiers := [part for part in certificates.values() if isinstance(part, ClassifierCertificate)]:
        find = class_finder([line.label for part in classifiers for line in part.per_class], "max_class_error")
        for name in request.max_class_error or ():
            find(name)
    applied = {condition for part in certificates.values() for condition, *_ in _limited_figures(part, request)}
    for field, why in _WHY_INAPPLICABLE.items():
        if getattr(request, field) is not None and field not in applied:
            raise InputError("wrong_gate", f"{field} {why}.", [field])


def refuse_if_refuted(session: Session, version_id: str, request: AliasRequest) -> None:
    """Raises `Conflict` if the request relies on a certificate that later rows have contradicted."""
    if request.has_gate and not request.allow_estimate and (found := refutations.of_version(session, version_id, 1)):
        remedy = "Train on recent rows, or pass allow_estimate to accept the certificate anyway."
        raise Conflict("certificate_refuted", f"{found[0].message} {remedy}")


def refuse_unless_better(
    session: Session, version: VersionRecord, champion: VersionRecord | None, request: AliasRequest
) -> None:
    """Raises `Conflict` unless the version, as a challenger, has beaten the champion or, without one, any version."""
    contests = select(WatchRecord.status).join(MonitorRecord, MonitorRecord.id == WatchRecord.monitor_id)
    contests = contests.where(MonitorRecord.model == version.model, WatchRecord.challenger_id == version.id)
    against = WatchRecord.version_id == champion.id if champion else WatchRecord.version_id.is_not(None)
    results = [status["challenger"] for status in session.scalars(contests.where(against))]
    if not results:
        rival = f"version {champion.number}" if champion else "another version"
        remedy = f'PUT {{"challenger": {version.number}}} to /v1/models/{version.model}/monitor, and send labels.'
        raise Conflict("not_better", f"Version {version.number} has not been compared with {rival}. {remedy}")
    if not (wins := [result for result in results if result["verdict"] == "better"]):
        raise Conflict("not_better", results[0]["statement"])
    if not request.allow_estimate and all(win["kind"] != "guarantee" for win in wins):
        raise Conflict("no_guarantee", f"{wins[0]['statement']} Pass allow_estimate to accept it.")
