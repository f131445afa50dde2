"""Jobs name their model, dataset and target."""

import json
from contextlib import closing

from alembic import command
from alembic.config import Config
from sqlalchemy import select, text

from service.jobs import queue
from service.resources import open_database
from service.store import migrate
from service.store.database import Database
from service.store.records import JobRecord
from tests.service.harness import ENDLESS, GENTOO, PENGUINS, address, ok, refused, unique
from tests.service.jobs.support import first_release

RECIPE = {"target": "species", "algorithm": "naive_bayes", "cv": None}


def subject(job):
    return [job[field] for field in ("kind", "model", "compared_with", "dataset", "dataset_name", "target")]


def test_jobs_and_reports_name_what_they_are_about_even_once_it_is_deleted(api):
    birds = api.upload(PENGUINS)
    first, second = (api.train(birds, **RECIPE) for _ in range(2))
    one, other, data = first["model"], second["model"], (birds["id"], birds["name"], "species")
    api.run("/v1/evaluations", model=one, dataset=birds["name"])
    api.run("/v1/comparisons", models=[{"model": other}, {"model": one}])
    api.run("/v1/cross-validations", dataset=birds["id"], **RECIPE | {"cv": {"folds": 2}})
    ok(api.delete(f"/v1/datasets/{birds['id']}"), 204)

    listed = ok(api.get("/v1/jobs", params={"model": one}))["items"]
    assert list(map(subject, listed)) == [
        ["comparison", other, one, *data],
        ["evaluation", one, None, *data],
        ["training", one, None, *data],
    ]
    (study,) = ok(api.get("/v1/jobs?limit=1"))["items"]
    assert subject(study) == ["cross_validation", None, None, *data]
    assert ok(api.get("/v1/jobs", params={"model": one, "status": "failed"}))["items"] == []
    refused(api.get("/v1/jobs", params={"model": "a\0"}))
    report = api.get(f"/v1/jobs/{listed[0]['id']}/report").text
    for shown in f"compared with</small> {one}", f"dataset</small> {birds['name']}", "target</small> species":
        assert shown in report
    assert f"<code>{birds['name']}</code>" in api.get(address(first, "/report")).text


def test_predicting_during_a_first_training_names_the_job(api, penguins):
    model = unique("slow")
    job = ok(api.submit(penguins, model, **ENDLESS), 202)

    def answer():
        return refused(api.post(f"/v1/models/{model}/predict", json={"rows": [GENTOO]}), 404)

    during = answer()
    ok(api.post(f"/v1/jobs/{job['id']}/cancel"))
    assert during["code"] == "unknown_model"
    assert f"no version yet: job {job['id']}" in during["detail"]
    assert "There is no model" in answer()["detail"]


def test_the_jobs_of_the_first_release_are_given_their_subjects(site, tmp_path):
    """The rows are copied into that release's schema, so that this runs on PostgreSQL too."""
    rows = first_release(tmp_path, "blobs", "datasets", "models", "versions", "jobs")
    trainings, sample = len(rows["jobs"]), rows["datasets"][0]
    searched, ridge = ({"model": model, "version": 1} for model in ("searched", "ridge"))
    further = [
        ("evaluation", json.dumps({"versions": [searched], "dataset": "ds_deleted"})),
        ("comparison", json.dumps({"versions": [searched, ridge], "dataset": None, "target": "both"})),
        ("evaluation", json.dumps({"versions": [{"model": "deleted", "version": 1}], "dataset": sample["id"]})),
        ("evaluation", "[]"),
    ]
    for seq, (kind, payload) in enumerate(further, 1000):
        rows["jobs"].append(rows["jobs"][0] | {"seq": seq, "id": f"job_{seq}", "kind": kind, "payload": payload})
    site.data_dir.mkdir()
    with closing(Database(site.settings())) as database, database.backend.migrating() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrate._FOLDER))
        command.upgrade(config, "0001")
        for name, stored in rows.items():
            for row in stored:
                values = ", ".join(f":{field}" for field in row)
                connection.execute(text(f"INSERT INTO {name} ({', '.join(row)}) VALUES ({values})"), row)

    with open_database(site.settings()) as database, database.read() as session:
        jobs = list(map(queue.describe, session.scalars(select(JobRecord).order_by(JobRecord.seq))))
    targets, data = {}, (sample["id"], "sample")
    for job in jobs[: trainings - 1]:
        version = job["result"]
        targets[version["model"]] = version["recipe"]["target"]
        assert subject(job) == ["training", version["model"], None, *data, version["recipe"]["target"]]
    assert list(map(subject, jobs[trainings - 1 :])) == [
        ["training", "searched", None, *data, targets["searched"]],
        ["evaluation", "searched", None, "ds_deleted", None, targets["searched"]],
        ["comparison", "searched", "ridge", *data, "both"],
        ["evaluation", "deleted", None, *data, None],
        ["evaluation", None, None, None, None, None],
    ]
