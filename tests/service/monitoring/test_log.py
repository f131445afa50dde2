"""The log as it is stored: shared by processes, bounded, kept through failures, and removed in time."""

from contextlib import closing
from unittest.mock import Mock

import pytest
from sqlalchemy import func, select, update

from service.errors import Unavailable
from service.monitoring import log
from service.monitoring.batches import log_order
from service.monitoring.buffer import Buffer
from service.monitoring.writer import Writer
from service.predictions.cache import PredictorCache
from service.predictions.schemas import PredictOptions
from service.resources import open_resources
from service.store import records
from service.store.records import LabelRecord, LoggedBatchRecord, MonitorRecord, WatchRecord
from tests.service.harness import Site, eventually, ok
from tests.service.monitoring.support import label, monitor, serve, status, world

BY_WATCH = (
    records.LoggedRowRecord,
    LoggedBatchRecord,
    records.LoggedGroupRecord,
    records.CountPageRecord,
    records.WatchStateRecord,
)
MONTH = 31 * 86_400


@pytest.fixture(scope="module")
def resources(api):
    with open_resources(api.site.settings()) as opened:
        yield opened


class Replica:
    """Another server on the same database, whose buffer is written only when the test says."""

    def __init__(self, resources, version, limit=1 << 30):
        buffer = Buffer(limit)
        predictors = PredictorCache(resources.database, 1 << 30, buffer.find_recorder)
        resolved, _ = predictors.look_up((version["model"], None))
        self.predictor, self.recorder = predictors.load(resolved.version_id, resolved.blob_id), resolved.recorder
        self.flush, self.database = Writer(resources, buffer, predictors).flush, resources.database
        with self.database.read() as session:
            self.monitor_id = session.scalar(select(MonitorRecord.id).filter_by(model=version["model"]))
            self.watch_id = session.scalar(select(WatchRecord.id).filter_by(monitor_id=self.monitor_id))

    def predict(self, rows):
        frame = self.recorder.reader(self.predictor)().read_json({"rows": rows}, False)
        return list(self.recorder.record(self.predictor, frame, self.predictor.predict(frame, PredictOptions())))

    def stored(self):
        """How many rows each table has for this monitor."""
        owners = [(table, {"watch_id": self.watch_id}) for table in BY_WATCH]
        owners += [(LabelRecord, {"monitor_id": self.monitor_id}), (MonitorRecord, {"id": self.monitor_id})]
        with self.database.read() as session:
            counts = ((table, select(func.count()).select_from(table).filter_by(**owner)) for table, owner in owners)
            return {table.__tablename__: session.scalar(query) for table, query in counts}

    def age(self, seconds):
        batch, waiting = LoggedBatchRecord, LabelRecord.waiting_since
        with self.database.write(serial=False) as session:
            session.execute(update(batch).filter_by(watch_id=self.watch_id).values(logged_at=batch.logged_at - seconds))
            session.execute(
                update(LabelRecord).filter_by(monitor_id=self.monitor_id).values(waiting_since=waiting - seconds)
            )


def test_a_label_waits_for_a_row_in_another_process_and_a_retry_there_counts_once(api, resources, version):
    monitor(api, version, id_column="order")
    other, rows = Replica(resources, version), world(60, 1)
    ids = [row_id for row in rows for row_id in other.predict([row])]
    assert label(api, version, ids, [row["y"] for row in rows])["unmatched"] == 60
    answer = serve(api, version, rows[:10])
    other.flush()
    guesses = api.predict(version, rows)["predictions"]
    assert guesses[:10] == answer["predictions"]
    wrong = sum(guess != row["y"] for guess, row in zip(guesses, rows, strict=True))
    assert status(api, version, rows=60, labelled=60)["error"]["errors"] == wrong
    stored = api.run(f"/v1/models/{version['model']}/monitor/datasets")
    assert api.rows({"id": stored["dataset"]})[10:] == [[row[name] for name in stored["columns"]] for row in rows[10:]]


def test_a_full_buffer_drops_rows_and_counts_them(api, resources, version):
    monitor(api, version)
    other = Replica(resources, version, limit=50_000)
    assert [len(other.predict(world(size, size))) for size in (100, 101, 5)] == [100, 101, 5]
    other.flush()
    status(api, version, rows=105, dropped=101)


def test_retention_frees_rows_and_labels_and_the_tests_carry_on(api, resources, version):
    monitor(api, version, id_column="order")
    other, old, recent = Replica(resources, version), world(5300, 1), world(300, 2)
    for rows in old, recent:
        other.predict(rows)
        other.flush()
        label(
            api, version, [*(row["order"] for row in rows), f"stray-{len(rows)}"], [*(row["y"] for row in rows), "no"]
        )
        other.age(MONTH * 0.6)
    eventually(lambda: other.stored()["labels"] == 301)
    assert [other.stored()[table] for table in ("logged_rows", "logged_batches", "count_pages")] == [300, 1, 1]
    before = status(api, version, rows=5600, labelled=5600, status="unrefuted")["error"]
    assert label(api, version, [old[0]["order"]], ["other"])["unmatched"] == 1
    label(api, version, [row["order"] for row in recent], ["other"] * 300)
    after = status(api, version, status="refuted")["error"]
    assert (after["refuted_at_row"], after["rows"]) == (5350, 5600)
    assert before["errors"] + 250 < after["errors"] <= before["errors"] + 300

    ok(api.delete(f"/v1/models/{version['model']}/monitor"), 204)
    other.predict(world(5, 3))
    other.flush()
    eventually(lambda: not any(other.stored().values()))


def test_a_late_label_gives_what_a_prompt_one_would_have(api, resources, version):
    monitor(api, version)
    other, rows = Replica(resources, version), world(10_200, 1)
    ids = [row_id for start in range(0, len(rows), 100) for row_id in other.predict(rows[start : start + 100])]
    other.flush()
    label(api, version, ids[-100:], ["other"] * 100)
    assert status(api, version, labelled=100)["error"]["refuted_at_row"] == 10_150
    label(api, version, ids[200:300], ["other"] * 100)
    assert status(api, version, labelled=200)["error"]["refuted_at_row"] == 250


def test_an_outage_a_kill_and_a_backup(site, exported, tmp_path_factory):
    api = site.serve("--no-worker")
    version = ok(api.post("/v1/models/watched/imports", content=exported), 201)
    monitor(api, version)
    serve(api, version, world(100, 1))
    with site.outage():
        assert len(api.predict(version, world(7, 2))["ids"]) == 7
        assert api.post("/v1/models/watched/labels", json={"rows": [{"id": "a", "label": "no"}]}).status_code == 503
        eventually(lambda: "could not be logged" in site.log.read_text())
    eventually(lambda: api.get("/readyz").is_success)
    serve(api, version, world(50, 3))
    site.kill(api.process)
    expected = {"rows": 150, "labelled": 150, "dropped": 7}
    if site.database_url:
        status(site.serve("--no-worker"), version, **expected)
        return
    with closing(Site(tmp_path_factory.mktemp("restored"))) as restored:
        file = str(site.folder / "backup.db")
        assert site.command("backup", file).returncode == restored.command("restore", file).returncode == 0
        status(restored.serve("--no-worker"), version, **expected)


def test_only_a_serial_commit_wakes_other_processes(site, monkeypatch):
    monkeypatch.setattr("service.store.postgres.RECHECK_SECONDS", 3600)
    with open_resources(site.settings()) as writing, open_resources(site.settings()) as listening:
        changes = listening.database.changes
        heard = eventually(lambda: changes.generation)
        with writing.database.write(serial=False) as session:
            session.add(LabelRecord(monitor_id=1, row_id="a", truth="{}"))
        changes.wait(heard, 0.3)
        assert changes.generation == heard
        with writing.database.write() as session:
            session.add(LabelRecord(monitor_id=1, row_id="b", truth="{}"))
        eventually(lambda: changes.generation > heard)


def test_a_waiting_label_outlasts_the_rows_of_a_deleted_version(api, resources, version, exported):
    ok(api.post(f"/v1/models/{version['model']}/imports", content=exported), 201)
    monitor(api, version, id_column="order")
    other, rows = Replica(resources, version), world(3, 1)
    ids = other.predict(rows)
    other.flush()
    with resources.database.write(serial=False) as session:  # one transaction, so that no purge comes between
        session.get(WatchRecord, other.watch_id).version_id = None
        session.add(LabelRecord(monitor_id=other.monitor_id, row_id=ids[0], truth='{"y": "no"}', waiting_since=4e9))
    eventually(lambda: not other.stored()["logged_rows"])
    assert other.stored()["labels"] == 1


def test_rows_that_a_failed_write_leaves_of_a_sample_are_counted_as_dropped(api, resources, version, monkeypatch):
    """These ids all fall in the sample, so the rows of the first transaction are more than its share of them all."""
    monitor(api, version, id_column="order", sample=0.5)
    other, rows = Replica(resources, version), world(300, 1)
    sampled = log_order([row["order"] for row in rows], [len(rows)], 0.5)[:60]
    append = log.append

    def append_once(*arguments):
        monkeypatch.setattr(log, "append", Mock(side_effect=Unavailable("storage_unavailable", "It is down.")))
        append(*arguments)

    monkeypatch.setattr(log, "append", append_once)
    monkeypatch.setattr("service.monitoring.writer._MAX_ROWS", 50)
    other.predict([rows[row] for row in sampled])
    other.flush()
    other.flush()  # which stores the count
    assert status(api, version, lambda state: state["dropped"], rows=50)["dropped"] == 5
