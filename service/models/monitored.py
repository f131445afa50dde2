"""Reads monitors' stored statuses. The list of models needs them, and may not import `service.monitoring`."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from algorithms.schema import Json
from service.models import refutations, registry
from service.models.schemas import MonitorSummary
from service.store.records import MonitorRecord, WatchRecord


def closes_gate(status: Json) -> bool:
    """Whether a status refutes the certificate with a guarantee, so that the gate must refuse the version."""
    return bool(status["status"] == "refuted" and status["kind"] == "guarantee")


def current_status(session: Session, watch: WatchRecord) -> Json:
    """The stored status, corrected for a deleted challenger and for refutations that this watch did not find."""
    status = watch.status if watch.challenger_id else {**watch.status, "challenger": None}
    if watch.version_id and not closes_gate(status) and (found := refutations.of_version(session, watch.version_id, 1)):
        return {**status, "status": "refuted", "kind": "guarantee", "statement": found[0].message}
    return status


def _summary(session: Session, monitor_id: int, model: str) -> MonitorSummary:
    version = registry.find_version(session, model, None)
    watch = session.scalar(select(WatchRecord).filter_by(monitor_id=monitor_id, version_id=version.id))
    if watch is None:
        return MonitorSummary(version=version.number, status=None, statement="No row is logged yet.", drifted=[])
    status = current_status(session, watch)
    drifted = [moved["column"] for moved in status["drift"] if moved["ongoing"]]
    return MonitorSummary(
        version=version.number, status=status["status"], statement=status["statement"], drifted=drifted
    )


def summaries(session: Session, models: Sequence[str]) -> dict[str, MonitorSummary]:
    """For each of these models that has a monitor, the status of the version that answers."""
    monitors = session.scalars(select(MonitorRecord).where(MonitorRecord.model.in_(models))).all()
    return {monitor.model: _summary(session, monitor.id, monitor.model) for monitor in monitors if monitor.model}
