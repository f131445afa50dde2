"""These tests run in an environment of their own, without the project, against the server of `.ci/clients`."""

import os
import time
from contextlib import suppress

import httpx
import pytest


@pytest.fixture(scope="session")
def server():
    """A client of the demo server, once the last of its models is trained."""
    url = os.environ.get("BOUNDWISE_TEST_URL") or pytest.skip("run by .ci/clients")
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        for _ in range(3000):
            with suppress(httpx.TransportError):
                if client.get("/v1/models/mass").is_success:
                    break
            time.sleep(0.2)
        else:
            pytest.fail("the demo server did not start")
        yield client


@pytest.fixture(scope="session")
def measurements():
    """Bill length, bill depth and flipper length of an Adelie, a Chinstrap and a Gentoo."""
    return [[38.5, 18.5, 186], [50.5, 19, 196], [47, 14.5, 217]]


@pytest.fixture(scope="session")
def native(server, measurements):
    """Trains the model `measured`, which takes numbers only, and gives its answer on the native route."""
    features = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
    recipe = {"dataset": "penguins", "target": "species", "features": features, "algorithm": "logistic_regression"}
    assert server.post("/v1/models/measured/versions?wait=180", json=recipe).json()["status"] == "succeeded"
    answer = server.post("/v1/models/measured/predict?probabilities=true", json={"rows": measurements}).json()
    assert answer["predictions"] == ["Adelie", "Chinstrap", "Gentoo"]
    return answer


@pytest.fixture(scope="session")
def gentoo():
    """A row for the demo's model `species`, as each column's datatype and value."""
    return {
        "island": ("BYTES", "Biscoe"),
        "bill_length_mm": ("FP64", 47.1),
        "bill_depth_mm": ("FP32", 14.6),
        "flipper_length_mm": ("UINT8", 217),
        "body_mass_g": ("INT64", 5200),
        "sex": ("BYTES", "female"),
        "year": ("INT16", 2008),
    }
