"""Real `boundwise` processes on loopback, and a client that holds every answer to the OpenAPI document."""

import csv
import io
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import jsonschema
import pytest

from service.settings import Settings
from tests.service.backends import POSTGRES, ScratchDatabase

ROOT = Path(__file__).resolve().parents[2]
PENGUINS = ROOT / "service" / "sample" / "penguins.csv"
GENTOO = {
    "island": "Biscoe",
    "bill_length_mm": 47.1,
    "bill_depth_mm": 14.6,
    "flipper_length_mm": 217,
    "body_mass_g": 5200,
    "sex": "female",
    "year": 2008,
}
ENDLESS = {"target": "species", "cv": None, "algorithm": {"name": "mlp", "epochs": 100_000, "early_stopping": False}}
"""A recipe for the penguins that runs for minutes."""


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def as_csv(**columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def eventually(probe, seconds=90):
    """The first true value that `probe` gives. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


def ok(response, status=200):
    assert response.status_code == status, response.text[:1000]
    return None if status == 204 else json.loads(response.text, parse_constant=pytest.fail)


def refused(response, status=422):
    """The problem object of an error."""
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    assert len(response.content) < 4096
    return problem


def codes(document):
    return {warning["code"] for warning in document["warnings"]}


def address(version, tail=""):
    return f"/v1/models/{version['model']}/versions/{version['version']}{tail}"


class Contract:
    def __init__(self, document):
        self.document = document
        self._patterns = {path: re.compile(re.sub(r"\{\w+\}", "[^/]+", path)) for path in document["paths"]}
        self._validator = cache(self._make_validator)

    def _make_validator(self, path, method, status, media_type):
        responses = self.document["paths"][path][method]["responses"]
        assert status in responses, f"{method} {path} answered {status}, which it does not document"
        if "json" not in media_type or "content" not in responses[status]:
            return None
        schema = responses[status]["content"][media_type]["schema"]
        return jsonschema.Draft202012Validator({**schema, "components": self.document["components"]})

    def check(self, response):
        method, media_type = response.request.method.lower(), response.headers.get("content-type", "").split(";")[0]
        for path, pattern in self._patterns.items():
            if pattern.fullmatch(response.request.url.path) and method in self.document["paths"][path]:
                validator = self._validator(path, method, str(response.status_code), media_type)
                if validator is not None and response.read():
                    validator.validate(response.json())
                return


_contracts = []


class Api(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=200, trust_env=False, **options)
        if not _contracts:
            _contracts.append(Contract(ok(self.get("/openapi.json"))))
        self.contract = _contracts[0]
        self.event_hooks = {"response": [self.contract.check]}

    def upload(self, content, **options):
        content = content.read_bytes() if isinstance(content, Path) else content
        return ok(self.post("/v1/datasets", params={"name": unique("data"), **options}, content=content), 201)

    def rows(self, dataset, **page):
        return ok(self.get(f"/v1/datasets/{dataset['id']}/rows", params=page))["rows"]

    def run(self, path, **request):
        """The result of a job that must succeed."""
        job = ok(self.post(path, params={"wait": 180}, json=request))
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def submit(self, dataset, model=None, **recipe):
        """The response to a training request, without waiting."""
        return self.post(f"/v1/models/{model or unique('model')}/versions", json={"dataset": dataset["id"], **recipe})

    def train(self, dataset, model=None, **recipe):
        return self.run(f"/v1/models/{model or unique('model')}/versions", dataset=dataset["id"], **recipe)

    def fit(self, dataset, model=None, **recipe):
        """Trains with no cross-validation and no holdout."""
        return self.train(dataset, model, **{"cv": None, "holdout": None, **recipe})

    def job(self, job, wait=0):
        return ok(self.get(f"/v1/jobs/{job['id']}", params={"wait": wait}))

    def predict(self, version, rows, **options):
        return ok(self.post(address(version, "/predict"), params=options, json={"rows": rows}))

    def parameters(self, version):
        return ok(self.get(address(version, "/parameters")))

    def coefficients(self, version):
        return {entry["feature"]: entry["value"] for entry in self.parameters(version)["coefficients"]}


class Site:
    """A data directory, a database of its own, and the processes that were started on them."""

    def __init__(self, folder):
        self.folder = folder
        self.data_dir = folder / "data"
        self.log = folder / "log"
        self._postgres = ScratchDatabase() if POSTGRES else None
        self.database_url = self._postgres and self._postgres.url
        self._processes = []
        self._clients = []

    def settings(self, **settings):
        """For opening the site's database in this process."""
        return Settings(**{"data_dir": self.data_dir, "database_url": self.database_url, **settings})

    def environment(self, **settings):
        """Settings are given by their names in `Settings`."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BOUNDWISE_")}
        given = {"data_dir": self.data_dir, "database_url": self.database_url or "", **settings}
        return inherited | {f"BOUNDWISE_{name.upper()}": str(value) for name, value in given.items()}

    def command(self, *arguments, **settings):
        """Runs `boundwise` to its end."""
        command, environment = [sys.executable, "-m", "boundwise", *arguments], self.environment(**settings)
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=200)

    def start(self, *arguments, module="boundwise", **settings):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=self.folder,
                env=self.environment(**settings),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def dask(self, *arguments):
        """Starts a scheduler or a worker. Without these options Dask would listen on every interface."""
        private = "--host", "127.0.0.1", "--protocol", "tcp", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return self.start(*arguments, *private, module="dask")

    def serve(self, *arguments, **settings):
        """A client of a new, ready server, which is its `process`."""
        port = free_port()
        process, url = self.start("serve", "--port", str(port), *arguments, **settings), f"http://127.0.0.1:{port}"

        def is_ready():
            assert process.poll() is None, self.log.read_text()[-3000:]
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/readyz", timeout=60, trust_env=False).is_success

        eventually(is_ready, 180)
        api = Api(url)
        api.process, api.site = process, self
        self._clients.append(api)
        return api

    @contextmanager
    def outage(self):
        """Takes the database away for the length of the block."""
        if self._postgres:
            with self._postgres.outage():
                yield
            return
        home = self.data_dir / "boundwise.db"
        away = home.rename(self.folder / "away.db")
        try:
            yield
        finally:
            away.rename(home)

    def kill(self, process):
        """`kill -9`, of the process and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._processes.remove(process)

    def close(self):
        for client in self._clients:
            client.close()
        for process in list(self._processes):
            self.kill(process)
        if self._postgres:
            self._postgres.drop()
