"""Waiting for a job, following it, and listing jobs."""

import json
import socket

import httpx
import pytest

from service.jobs import queue
from service.listing import PAGE_CHARACTERS
from service.resources import open_database
from tests.service.crew import cancel
from tests.service.harness import PENGUINS, eventually, ok
from tests.service.jobs.support import add_job

QUICK = {"target": "species", "algorithm": "gaussian_bayes", "cv": None}


@pytest.fixture(scope="module")
def api(module_site):
    """A server with no worker, so that a job ends only when it is cancelled."""
    yield module_site.serve("--no-worker")
    assert "Traceback" not in module_site.log.read_text()


@pytest.fixture(scope="module")
def table(api):
    return api.upload(PENGUINS)


def test_the_last_event_has_an_id_that_ends_reconnecting(api, table):
    job = ok(api.submit(table, **QUICK), 202)
    path, last = f"/v1/jobs/{job['id']}/events", {"Last-Event-ID": "end"}
    cancelled = cancel(api, job)
    response = api.get(path)
    data, event_id = response.text.strip().splitlines()
    assert (json.loads(data.removeprefix("data: ")), event_id) == (cancelled, "id: end")
    assert "no-store" in response.headers["cache-control"]
    assert (api.get(path, headers=last).status_code, api.get(path, headers=last).content) == (204, b"")
    assert api.get(path, headers={"Last-Event-ID": "other"}).text == response.text


@pytest.mark.parametrize("tail", ["?wait=600", "/events", "submit"])
def test_a_caller_that_leaves_ends_its_request(api, table, tail):
    job = ok(api.submit(table, **QUICK), 202)
    line, body = f"GET /v1/jobs/{job['id']}{tail}", ""
    if tail == "submit":
        line, body = "POST /v1/models/left/versions?wait=600", json.dumps({"dataset": table["id"], **QUICK})
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: left-{job['id']}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as caller:
        caller.sendall(f"{head}\r\n\r\n{body}".encode())
        api.job(job, wait=0.3)
        assert f"left-{job['id']}" not in api.site.log.read_text()
    eventually(lambda: f"left-{job['id']}" in api.site.log.read_text(), 60)  # a request is logged when it ends


def test_a_page_of_jobs_ends_where_their_results_grow_large(api):
    result = {"text": "x" * (PAGE_CHARACTERS // 3)}
    with open_database(api.site.settings()) as database, database.write() as session:
        for number in range(3):
            add_job(session, f"job_{number}", "large", {})
            queue.succeed(session, queue.claim(session, ["large"], "worker", 60, idle=True), result)
    with httpx.Client(base_url=api.base_url, trust_env=False, timeout=200) as unchecked:
        first = ok(unchecked.get("/v1/jobs?status=succeeded"))
        rest = ok(unchecked.get("/v1/jobs", params={"status": "succeeded", "cursor": first["next_cursor"]}))
    assert [[job["id"] for job in page["items"]] for page in (first, rest)] == [["job_2", "job_1"], ["job_0"]]
    assert (rest["items"][0]["result"] == result, rest["next_cursor"]) == (True, None)
