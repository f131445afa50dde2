import asyncio

import httpx
import numpy as np
import pytest

kserve = pytest.importorskip("kserve", reason="run by .ci/clients, which installs kserve")


@pytest.fixture
def call(server):
    async def run(method, *arguments):
        async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2", timeout=300)) as client:
            return await getattr(client, method)(str(server.base_url), *arguments)

    return lambda *arguments: asyncio.run(run(*arguments))


def from_numpy(values):
    tensor = kserve.InferInput("input-0", list(np.shape(values)), "FP64")
    tensor.set_data_from_numpy(np.array(values, np.float64))
    return tensor


def test_health(call):
    assert call("is_server_live") is True
    assert call("is_server_ready") is True
    assert call("is_model_ready", "species")
    assert not call("is_model_ready", "nothing")


def test_numpy_and_lists_equal_the_native_answer(call, native, measurements):
    for tensor in (from_numpy(measurements), kserve.InferInput("input-0", [3, 3], "FP64", measurements)):
        request = kserve.InferRequest("measured", [tensor], request_id="7")
        response = call("infer", request, "measured")
        assert (response.id, response.model_name) == ("7", "measured")
        assert response.outputs[0].as_numpy().tolist() == [[label] for label in native["predictions"]]


def test_binary_outputs(call, native, measurements):
    outputs = [
        kserve.protocol.infer_type.RequestedOutput(name, {"binary_data": True}) for name in ("predict", "predict_proba")
    ]
    response = call(
        "infer", kserve.InferRequest("measured", [from_numpy(measurements)], request_outputs=outputs), "measured"
    )
    assert response.outputs[0].data == native["predictions"]
    assert response.outputs[1].as_numpy().tolist() == native["probabilities"]


def test_a_tensor_for_each_column(call, gentoo):
    inputs = [kserve.InferInput(name, [1], datatype, [value]) for name, (datatype, value) in gentoo.items()]
    assert call("infer", kserve.InferRequest("species", inputs), "species").outputs[0].data == ["Gentoo"]


def test_an_error_reaches_the_caller(call):
    with pytest.raises(httpx.HTTPStatusError, match="The rows have 2 values, not 7"):
        call("infer", kserve.InferRequest("species", [from_numpy([[1, 2]])]), "species")
