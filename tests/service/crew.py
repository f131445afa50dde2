"""An API and a worker in separate processes, and the means to find and interrupt what they run."""

import signal
from contextlib import suppress

import httpx
import psutil

from tests.service.harness import eventually, ok

# So long that nothing which waits for a lease to run out can pass a test.
_LEASE_SECONDS = 3600

SLOW = {"target": "species", "cv": None, "algorithm": {"name": "mlp", "epochs": 1500, "early_stopping": False}}
"""A recipe for the penguins that runs for about a second."""


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def fitting(process, dataset_id="ds_"):
    """The descendants of `process` that are at work on that dataset, or on any. They have it mapped into memory."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if any(f"/{dataset_id}" in mapping.path for mapping in child.memory_maps()):
                found.append(child)
    return found


def child_fitting(process, dataset):
    return eventually(lambda: fitting(process, dataset["id"]))[0]


def everything(api, path, **options):
    """The items of all pages of a list."""
    page = ok(api.get(path, params=options))
    return page["items"] + (
        everything(api, path, **options | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
    )


def numbers(api, model):
    """The versions that a model has."""
    if api.get(f"/v1/models/{model}").status_code == 404:
        return []
    return [version["version"] for version in everything(api, f"/v1/models/{model}/versions")]


def cancel(api, job):
    return ok(api.post(f"/v1/jobs/{job['id']}/cancel"))


class Crew:
    def __init__(self, site):
        self.site = site
        self.api = site.serve("--no-worker")
        self.worker = None

    def workers(self):
        return set(ok(self.api.get("/readyz"))["workers"])

    def hire(self, **settings):
        """Starts a worker, and waits until it takes jobs."""
        before = self.workers()
        process = self.site.start("worker", **{"lease_seconds": _LEASE_SECONDS, **settings})
        eventually(lambda: self.workers() - before, 180)
        return process

    def dismiss(self, worker):
        worker.terminate()
        assert worker.wait(90) == 0

    def replace_worker(self):
        self.site.kill(self.worker)
        self.worker = self.hire()

    def replace_api(self):
        old, self.api = self.api, None
        self.site.kill(old.process)
        self.api = self.site.serve("--no-worker")

    def freeze(self, worker):
        """Stops a worker at a moment when it is outside any write transaction."""

        def stopped_outside():
            worker.send_signal(signal.SIGSTOP)
            eventually(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
            try:
                return self.api.delete("/v1/models/takes-the-write-lock", timeout=3).status_code == 404
            except httpx.TimeoutException:
                worker.send_signal(signal.SIGCONT)
                self.api.delete("/v1/models/takes-the-write-lock")

        eventually(stopped_outside)
