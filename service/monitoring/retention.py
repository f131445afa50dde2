"""Removes what is past retention, and what deleted monitors and versions had logged, a little at a time."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, Row, delete, exists, select
from sqlalchemy.orm import Session

from algorithms.features.numbers import SECONDS_A_DAY
from service.monitoring import states
from service.monitoring.watches import Watch, lock_monitor
from service.store import bulk
from service.store.backend import parse_document
from service.store.database import Database
from service.store.records import (
    CountPageRecord,
    LabelRecord,
    LoggedBatchRecord,
    LoggedGroupRecord,
    LoggedRowRecord,
    MonitorRecord,
    Now,
    WatchRecord,
    WatchStateRecord,
)

_ROWS_AT_ONCE, _BATCHES_AT_ONCE, _PAGES_AT_ONCE = 5000, 200, 100


def _cutoff(session: Session, monitor: MonitorRecord) -> float:
    """What was logged before this time is to go."""
    if monitor.model is None:
        return float("inf")
    return float(session.scalars(select(Now())).one() - monitor.settings["retention_days"] * SECONDS_A_DAY)


def _delete_some(
    session: Session, key: bulk.Column, most: int, owned: ColumnElement[bool], *further: ColumnElement[bool]
) -> bool:
    some = select(key).where(owned, *further).limit(most).correlate(None)
    return bool(session.connection().execute(delete(key.class_).where(owned, key.in_(some))).rowcount)


def _expire_rows(session: Session, monitor: MonitorRecord, record: WatchRecord, cutoff: float) -> bool:
    """Deletes the oldest batches with their rows, and the labels that no other version's rows need."""
    batch, own = LoggedBatchRecord, LoggedBatchRecord.watch_id == record.id
    oldest = select(batch.first_row, batch.end_place, batch.logged_at).where(own).order_by(batch.first_row)
    due: list[Row[int, int, float]] = []
    for found in session.execute(oldest.limit(_BATCHES_AT_ONCE)).all():
        if found.logged_at >= cutoff or (due and found.first_row - due[0].first_row >= _ROWS_AT_ONCE):
            break
        due.append(found)
    if not due:
        return False
    expired, run = (own, batch.first_row <= due[-1].first_row), session.connection().execute
    ids = [row_id for stored in session.scalars(select(batch.ids).where(*expired)) for row_id in parse_document(stored)]
    run(delete(batch).where(*expired))
    run(delete(LoggedRowRecord).filter_by(watch_id=record.id).where(bulk.among(session, LoggedRowRecord.row_id, ids)))
    watches = session.scalars(select(WatchRecord.id).filter_by(monitor_id=monitor.id)).all()
    # Not as one anti-join, which PostgreSQL may run in quadratic time while its statistics lag behind the tables.
    logged = LoggedRowRecord.watch_id.in_(watches), bulk.among(session, LoggedRowRecord.row_id, ids)
    needed = {row_id for (row_id,) in bulk.fetch(session, [LoggedRowRecord.row_id], *logged)}
    unneeded = bulk.among(session, LabelRecord.row_id, [row_id for row_id in ids if row_id not in needed])
    run(delete(LabelRecord).filter_by(monitor_id=monitor.id).where(unneeded, LabelRecord.waiting_since.is_(None)))
    record.expired_places = due[-1].end_place
    if monitor.model and record.version_id:
        _fold(session, Watch.of(monitor, record))
    return True


def _fold(session: Session, watch: Watch) -> None:
    """Replaces each page whose rows have all expired by the state of the tests after it. No label can change it."""
    record, stop = watch.record, watch.record.expired_places // states.PAGE_ROWS
    tests = watch.expired_tests(session)
    if tests.blocks < stop * states.PAGE_BLOCKS:
        states.EXPIRED.save(session, record.id, watch.advance(session, tests, stop))
        states.SETTLED.save(session, record.id, None)  # it may predate a change to one of these pages
        session.execute(delete(CountPageRecord).filter_by(watch_id=record.id).where(CountPageRecord.number < stop))


def _empty_watch(session: Session, record: WatchRecord) -> None:
    """Deletes more of what an ended watch keeps beside its rows. Once nothing is left, it leaves its monitor."""
    if not (
        _delete_some(session, LoggedGroupRecord.digest, _ROWS_AT_ONCE, LoggedGroupRecord.watch_id == record.id)
        or _delete_some(session, CountPageRecord.number, _PAGES_AT_ONCE, CountPageRecord.watch_id == record.id)
    ):
        session.execute(delete(WatchStateRecord).filter_by(watch_id=record.id))
        record.monitor_id, record.drift, record.status = None, [], {}


def _purge_some(session: Session, monitor_id: int) -> bool:
    """Takes one step, and says whether there was one to take."""
    if (monitor := lock_monitor(session, monitor_id)) is None:
        return False
    cutoff = _cutoff(session, monitor)
    for record in session.scalars(select(WatchRecord).filter_by(monitor_id=monitor_id)).all():
        has_ended = monitor.model is None or record.version_id is None
        if _expire_rows(session, monitor, record, float("inf") if has_ended else cutoff):
            return True
        if has_ended:
            _empty_watch(session, record)
            return True
    waiting = LabelRecord.monitor_id == monitor_id, LabelRecord.waiting_since < cutoff
    if _delete_some(session, LabelRecord.row_id, _ROWS_AT_ONCE, *waiting):
        return True
    if monitor.model is None:
        session.delete(monitor)
        session.execute(delete(WatchRecord).filter_by(monitor_id=None, version_id=None))
    return False


def _is_due(session: Session, monitor: MonitorRecord) -> bool:
    """Whether a purge would find anything. Most find nothing, and so need not take the lock."""
    cutoff, batch = _cutoff(session, monitor), LoggedBatchRecord
    oldest = select(batch.logged_at).where(batch.watch_id == WatchRecord.id).order_by(batch.first_row).limit(1)
    rows = exists().where(
        WatchRecord.monitor_id == monitor.id, WatchRecord.version_id.is_(None) | (oldest.scalar_subquery() < cutoff)
    )
    labels = exists().where(LabelRecord.monitor_id == monitor.id, LabelRecord.waiting_since < cutoff)
    return monitor.model is None or bool(session.scalar(select(rows | labels)))


def purge(database: Database) -> Iterator[None]:
    """Deletes all that is due. It yields after each transaction, so that other writers can have their turn."""
    with database.read() as session:
        due = [monitor.id for monitor in session.scalars(select(MonitorRecord)).all() if _is_due(session, monitor)]
    while due:
        monitor_id = due.pop(0)
        with database.write(serial=False) as session:
            if _purge_some(session, monitor_id):
                due.append(monitor_id)
        yield
