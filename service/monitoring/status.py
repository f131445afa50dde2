"""Brings each watch's status up to date with its counts, and reads it."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from service.models import monitored, refutations
from service.monitoring import states
from service.monitoring.schemas import MonitorStatus
from service.monitoring.watches import Watch, lock_monitor
from service.monitoring.wording import describe
from service.store.database import Database
from service.store.records import MonitorRecord, RefutationRecord, WatchRecord


def live_watches() -> Select[MonitorRecord, WatchRecord]:
    """A query for the watches whose monitor and version both exist."""
    pairs = select(MonitorRecord, WatchRecord).join_from(
        MonitorRecord, WatchRecord, WatchRecord.monitor_id == MonitorRecord.id
    )
    return pairs.where(MonitorRecord.model.is_not(None), WatchRecord.version_id.is_not(None))


def update(database: Database, watch_id: int) -> None:
    """Stores a watch's new status. The tests run in a snapshot, from the earliest changed page, before the lock."""
    with database.read() as session:
        if (found := session.execute(live_watches().where(WatchRecord.id == watch_id)).first()) is None:
            return
        monitor, seen = found
        watch, changed = Watch.of(monitor, seen), states.first_changed_page(session, seen)
        tests, settled = watch.expired_tests(session), states.SETTLED.load(session, watch_id)
        if settled and tests.blocks <= settled.blocks <= changed * states.PAGE_BLOCKS:
            tests = settled
        settled = watch.advance(session, tests, changed)
        latest = watch.advance(session, settled, seen.places // states.PAGE_ROWS + 1)
        status = describe(watch, latest).model_dump(mode="json")
        own = {"version_id": seen.version_id, "source": "monitor", "reference": str(seen.number)}
        is_recorded = session.scalar(select(RefutationRecord.seq).filter_by(**own)) is not None
    # Corrected labels withdraw a refutation. A change to missing_labels does not.
    stands = any(latest.alarm(target, "worst_case") for target in range(len(watch.terms.claims)))
    flips = not stands if is_recorded else monitored.closes_gate(status)
    with database.write(serial=flips) as session:
        locked, record = lock_monitor(session, monitor.id), session.get(WatchRecord, watch_id)
        if not (locked and locked.model and record and record.version_id):
            return
        if (locked.revision, record.reported) != (monitor.revision, seen.reported):
            return  # the settings have changed, or another server was quicker
        record.status, record.reported = status, seen.revision
        if record.expired_places // states.PAGE_ROWS == seen.expired_places // states.PAGE_ROWS:
            states.SETTLED.save(session, watch_id, settled)
        states.LATEST.save(session, watch_id, latest)
        if flips and not is_recorded:
            refutations.record(session, record.version_id, "monitor", str(record.number), status["statement"])
        elif flips:
            refutations.withdraw(session, record.version_id, "monitor", str(record.number))


def stale_watches(database: Database) -> list[int]:
    """The watches whose counts are ahead of their status."""
    with database.read() as session:
        stale = live_watches().where(WatchRecord.revision > WatchRecord.reported)
        return list(session.scalars(stale.with_only_columns(WatchRecord.id)))


def current_status(session: Session, record: WatchRecord) -> MonitorStatus:
    """A watch's status as the API shows it."""
    return MonitorStatus.model_validate(monitored.current_status(session, record))
