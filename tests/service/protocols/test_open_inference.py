import gzip
import json
import struct
import zlib

import numpy as np
import pytest

from tests.service.harness import GENTOO, ok

HEADER = "Inference-Header-Content-Length"
DTYPES = {
    **{f"{sign}INT{bits}": f"<{'u' if sign else 'i'}{bits // 8}" for sign in ("", "U") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    "BOOL": "?",
}
ROWS = [[3, 1, 0], [20, 90, 5], [80, 7, 60]]
PLANE = [31, 280, 687]


def tensor(values, datatype="FP64", name="x", **changes):
    values = np.array(values, object)
    return {"name": name, "shape": list(values.shape), "datatype": datatype, "data": values.ravel().tolist(), **changes}


def binary(values, datatype="FP64", name="x", **changes):
    described = tensor(values, datatype, name)
    data = described.pop("data")
    if datatype == "BYTES":
        raw = b"".join(struct.pack("<I", len(text)) + text for text in (str(value).encode() for value in data))
    else:
        raw = np.array(data, DTYPES[datatype]).tobytes()
    raw = changes.pop("raw", raw)
    return {**described, "parameters": {"binary_data_size": len(raw)}, "raw": raw, **changes}


def frame(inputs, **fields):
    """A body and its headers."""
    raw = b"".join(entry.get("raw", b"") for entry in inputs)
    inputs = [{key: value for key, value in entry.items() if key != "raw"} for entry in inputs]
    text = json.dumps({"inputs": inputs, **fields}).encode()
    return text + raw, {HEADER: str(len(text))} if raw else {}


def path(version, tail="/infer"):
    return f"/v2/models/{version['model']}{tail}"


def infer(api, version, *inputs, **fields):
    body, headers = frame(inputs, **fields)
    return api.post(path(version), content=body, headers=headers)


def outputs(response):
    """Each output as nested lists, whether it came as JSON or as bytes."""
    assert response.status_code == 200, response.text
    at = int(response.headers.get(HEADER, len(response.content)))
    found = {}
    for output in json.loads(response.content[:at])["outputs"]:
        end = at + output.get("parameters", {}).get("binary_data_size", 0)
        if "data" in output:
            values = output["data"]
        elif output["datatype"] != "BYTES":
            values = np.frombuffer(response.content[at:end], DTYPES[output["datatype"]]).tolist()
        else:
            values = []
            while at < end:
                (size,) = struct.unpack_from("<I", response.content, at)
                values.append(response.content[at + 4 : (at := at + 4 + size)].decode())
        found[output["name"]], at = np.array(values, object).reshape(output["shape"]).tolist(), end
    assert at == len(response.content)
    return found


def predicted(response):
    return [value for (value,) in outputs(response)["predict"]]


def error(response, status=400):
    body = ok(response, status)
    assert (list(body), response.headers["content-type"]) == (["error"], "application/json")
    return body["error"]


def test_a_reply_names_its_model_and_echoes_the_id(api, plane):
    reply = ok(infer(api, plane, tensor(ROWS), id="7", model_name="sent by KServe", parameters={"content_type": "np"}))
    output = {"name": "predict", "datatype": "FP64", "shape": [3, 1], "data": pytest.approx(PLANE)}
    assert reply == {"model_name": plane["model"], "model_version": "1", "id": "7", "outputs": [output]}


@pytest.mark.parametrize("datatype", sorted({*DTYPES, "BYTES"} - {"BOOL"}))
def test_every_datatype_is_read_in_both_layouts(api, plane, datatype):
    for encode in (tensor, binary):
        columns = [encode([[row[index]] for row in ROWS], datatype, name) for index, name in enumerate("abc")]
        for inputs in ([encode(ROWS, datatype)], columns[::-1]):
            assert predicted(infer(api, plane, *inputs)) == pytest.approx(PLANE)


def test_data_may_be_nested_and_a_row_may_have_any_shape(api, plane):
    assert predicted(infer(api, plane, tensor(ROWS, data=ROWS))) == pytest.approx(PLANE)
    assert predicted(infer(api, plane, tensor(ROWS[0]))) == pytest.approx(PLANE[:1])
    assert predicted(infer(api, plane, tensor(ROWS, shape=[3, 1, 3], data=[[row] for row in ROWS]))) == pytest.approx(
        PLANE
    )


def test_columns_of_mixed_types_give_the_native_answer(api, species, penguin_rows):
    native = api.predict(species, penguin_rows, probabilities=True, scores=True, coverage=0.8)
    assert len(set(native["predictions"])) == 3
    columns = {name: [row[name] for row in penguin_rows] for name in penguin_rows[0]}
    inputs = [
        binary([cell or "" for cell in columns.pop("sex")], "BYTES", "sex"),
        tensor(columns.pop("island"), "BYTES", "island"),
        tensor([np.nan if cell is None else cell for cell in columns.pop("body_mass_g")], "FP64", "body_mass_g"),
        *(
            binary([np.nan if cell is None else cell for cell in cells], "FP64", name)
            for name, cells in columns.items()
        ),
    ]
    wanted = [{"name": name} for name in ("predict_set", "predict", "predict_proba", "decision_function")]
    for as_bytes in (False, True):
        parameters = {"binary_data_output": as_bytes, "coverage": 0.8}
        assert outputs(infer(api, species, *inputs, outputs=wanted, parameters=parameters)) == {
            "predict": [[label] for label in native["predictions"]],
            "predict_proba": native["probabilities"],
            "decision_function": native["scores"],
            "predict_set": [[label in row for label in native["classes"]] for row in native["sets"]],
        }


def test_numbers_are_read_by_each_columns_rule(api, assorted):
    native = api.predict(assorted, [[0.1, True, "2024-01-05", None], [0.3, False, "2024-01-20", 30]])
    inputs = [
        binary([0.1, 0.3], "FP32", "dose"),
        binary([True, False], "BOOL", "treated"),
        binary([20240105, 20240120], "INT64", "day"),
        binary([-999.9, 30], "FP32", "level"),
    ]
    assert predicted(infer(api, assorted, *inputs)) == native["predictions"]
    matrix = binary([[0.1, 1, 20240105, -999.9], [0.3, 0, 20240120, 30]])
    assert predicted(infer(api, assorted, matrix)) == native["predictions"]
    described = ok(api.get(path(assorted, "")))["inputs"]
    assert [output["datatype"] for output in described] == ["FP64", "BOOL", "BYTES", "FP64"]


@pytest.mark.parametrize(
    ("algorithm", "target", "datatype"),
    [
        ("logistic_regression", "word", "BYTES"),
        ("logistic_regression", "flag", "BOOL"),
        ("logistic_regression", "grade", "INT64"),
        ("gaussian_mixture", None, "INT64"),
        ("kde", None, "FP64"),
        ("pca", None, "FP64"),
    ],
)
def test_every_task_gives_the_native_answer_and_what_its_metadata_says(api, fit, algorithm, target, datatype):
    version = fit(algorithm, target)
    native = np.array(api.predict(version, ROWS)["predictions"], object).reshape(3, -1).tolist()
    described = ok(api.get(path(version, "")))["outputs"]
    assert described[0]["datatype"] == datatype
    wanted = [{"name": output["name"]} for output in described]
    options = {"coverage": 0.8} if target else {}
    reply = ok(infer(api, version, tensor(ROWS), outputs=wanted, parameters=options))
    for output, promised in zip(reply["outputs"], described, strict=True):
        assert output == {**promised, "shape": [3, promised["shape"][1]], "data": output["data"]}
    found = outputs(infer(api, version, binary(ROWS), parameters={"binary_data_output": True}))
    assert json.dumps(found) == json.dumps({"predict": native})


def test_several_targets_have_an_output_each(api, fit):
    version = fit("mlp", ("noisy", "word"))
    native = api.predict(version, ROWS, probabilities=True, coverage=0.8)["targets"]
    found = outputs(infer(api, version, tensor(ROWS), parameters={"coverage": 0.8}))
    assert list(found) == ["predict:noisy", "predict_interval:noisy", "predict:word", "predict_set:word"]
    assert found["predict_interval:noisy"] == native["noisy"]["intervals"]
    assert found["predict:word"] == [[label] for label in native["word"]["predictions"]]
    found = outputs(infer(api, version, tensor(ROWS), outputs=[{"name": "predict_proba:word"}]))
    assert found == {"predict_proba:word": native["word"]["probabilities"]}
    assert "'predict:noisy'" in error(infer(api, version, tensor(ROWS), outputs=[{"name": "predict"}]))


def test_an_outputs_own_choice_of_encoding_wins(api, species):
    wanted = [{"name": "predict", "parameters": {"binary_data": False}}, {"name": "predict_proba"}]
    row = tensor([list(GENTOO.values())], "BYTES")
    response = infer(api, species, row, outputs=wanted, parameters={"binary_data_output": True})
    labels, probabilities = json.loads(response.content[: int(response.headers[HEADER])])["outputs"]
    assert labels["data"] == ["Gentoo"]
    assert probabilities["parameters"] == {"classes": '["Adelie","Chinstrap","Gentoo"]', "binary_data_size": 24}


def test_absent_and_extra_columns_are_treated_as_natively(api, plane):
    inputs = tensor([3], name="a"), tensor([1], name="colour")
    assert "lacks 'b', 'c'" in error(infer(api, plane, *inputs))
    native = api.predict(plane, [{"a": 3, "colour": 1}], absent="missing")
    reply = ok(infer(api, plane, *inputs, parameters={"absent": "missing"}))
    assert reply["outputs"][0]["data"] == native["predictions"]
    assert reply["parameters"]["warnings"].startswith("extra_columns: The model does not use 'colour'")
    assert ok(api.post(path(plane, "/infer?absent=missing"), json={"inputs": inputs})) == reply


def test_a_large_body_is_answered_alike(api, plane):
    rows = np.random.default_rng(0).integers(0, 100, (50_000, 3))
    parameters = {"binary_data_output": True}
    response = infer(api, plane, binary(rows), tensor([0] * 50_000, name="c"))
    assert "Each of several inputs is one column" in error(response)
    response = infer(api, plane, binary(rows), parameters=parameters)
    np.testing.assert_allclose(predicted(response), rows @ [10, 1, -2], atol=1e-6)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body_is_bounded_once_unpacked(api, plane, encoding, compress):
    body, headers = frame([binary(ROWS)])

    def send(content, encoding=encoding):
        return api.post(path(plane), content=content, headers={**headers, "Content-Encoding": encoding})

    assert predicted(send(compress(body))) == pytest.approx(PLANE)
    assert "unpacks to more than the limit" in error(send(compress(bytes(17 << 20), 1)), 413)
    for damaged in (body, compress(body)[:-5], compress(body) + b"more"):
        assert f"not one whole {encoding} stream" in error(send(damaged))
    assert "Use gzip, deflate or none" in error(send(body, "br"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "inputs: List should have at least 1 item"),
        ([tensor(ROWS, "FLOAT")], "inputs.0.datatype: Input should be 'BOOL'"),
        ([tensor(ROWS, shape=[-1, 3])], "inputs.0.shape.0: Input should be greater than or equal to 0"),
        ([tensor(ROWS, shape=[2**31, 2**31])], "has 9 values, but its shape"),
        ([tensor([], shape=[0, 3])], "Send at least one row"),
        ([tensor(ROWS, data=[[1, 2], [3, 4, 5, 6], [7, 8, 9]])], "not nested as its shape [3, 3] says"),
        ([tensor(ROWS, data="123456789")], "needs a list in 'data'"),
        ([tensor([[1, 2]])], "The rows have 2 values, not 3: 'a', 'b', 'c'"),
        ([tensor([[1, 2, 3], [4, "five", 6]])], "Row 2, column 'b': 'five' is not a finite number"),
        ([tensor([[1, 2, True]])], "Row 1, column 'c': True is not a finite number"),
        ([tensor([[1, 2, 3]], data=[1, 2, {}])], "is not a single value"),
        ([tensor([1], name="a"), tensor([1, 2], name="b")], "The columns 'a', 'b' have 1 and 2 values"),
        ([tensor([1], name=name) for name in "abca"], "Column 'a' is given twice"),
        ([binary([[1, 2, 3], [4, 5, 6], [7, -np.inf, 9]], "FP16")], "Row 3, column 'b': -inf is not a finite number"),
        ([binary([[True, False, True]], "BOOL")], "Row 1, column 'a': True is not a finite number"),
        ([binary(ROWS, raw=bytes(36))], "has 36 bytes, but FP64 of shape [3, 3] needs 72"),
        ([binary(ROWS, data=[1] * 9)], "has both 'data' and 'binary_data_size'"),
        ([binary(ROWS, parameters={"binary_data_size": 80})], "add up to 80 bytes, but 72 follow"),
        ([binary(ROWS, parameters={"binary_data_size": 64})], "add up to 64 bytes, but 72 follow"),
        ([binary(ROWS, parameters={"binary_data_size": -1})], "binary_data_size: Input should be greater"),
        ([binary(ROWS, "BYTES", shape=[2, 3])], "has 9 values, but its shape [2, 3] needs 6"),
        ([binary([1], "BYTES", raw=b"\xff\xff\xff\xff1")], "ends within an element"),
        ([binary([1], "BYTES", raw=b"\1\0")], "ends within an element"),
        ([binary([1], "BYTES", raw=b"\1\0\0\0\xff")], "is not UTF-8 text"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_cause(api, plane, inputs, message):
    assert message in error(infer(api, plane, *inputs))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"outputs": [{"name": "predict_proba"}]}, "no output 'predict_proba'. It has 'predict', 'predict_interval'"),
        ({"outputs": [{"name": "predict_interval"}]}, "needs the parameter coverage"),
        ({"outputs": [{"name": "predict", "parameters": {"classification": 2}}]}, "Triton's classification"),
        ({"parameters": {"coverage": 1}}, "parameters.coverage: Input should be less than 1"),
        ({"parameters": []}, "parameters: Input should be a JSON object"),
    ],
)
def test_what_cannot_be_given_is_refused(api, plane, fields, message):
    assert message in error(infer(api, plane, tensor(ROWS), **fields))


def test_bad_framing_names_the_header(api, plane):
    body, headers = frame([binary(ROWS)])
    length = int(headers[HEADER])
    for wrong in (None, "", "abc", "-1", "0", "9" * 5000, length - 1, length + 1, len(body) + 1):
        assert HEADER in error(
            api.post(path(plane), content=body, headers={} if wrong is None else {HEADER: str(wrong)})
        )
    assert "not valid JSON" in error(api.post(path(plane), content=b""))
    assert "The body: Input should be a JSON object" in error(api.post(path(plane), json=[1]))


def test_the_server_describes_itself(api):
    assert "binary_tensor_data" in ok(api.get("/v2"))["extensions"]
    assert ok(api.get("/v2/health/live")) == {"live": True}
    assert ok(api.get("/v2/health/ready")) == {"live": True, "ready": True}
    assert "There is no route GET '/v2/logging'" in error(api.get("/v2/logging"), 404)


def test_versions_are_addressed_by_number_and_alias(api, penguins):
    first = api.fit(penguins, target="year", task="regression", features=["body_mass_g"], algorithm="ridge")
    name = first["model"]
    api.fit(penguins, name, target="year", task="regression", features=["island"], algorithm="ridge")
    ok(api.put(f"/v1/models/{name}/aliases/stable", json={"version": 1}))
    request = {"inputs": [tensor([4000, 5000])]}
    assert ok(api.post(path(first, "/versions/stable/infer"), json=request))["model_version"] == "1"
    assert "no_production_alias" in ok(api.post(path(first), json=request))["parameters"]["warnings"]
    assert ok(api.get(path(first, "/versions/1"))) == {
        "name": name,
        "versions": ["1", "2"],
        "platform": "boundwise",
        "inputs": [{"name": "body_mass_g", "datatype": "FP64", "shape": [-1, 1]}],
        "outputs": [{"name": "predict", "datatype": "FP64", "shape": [-1, 1]}],
    }
    assert ok(api.get(path(first, "/config")))["input"] == [
        {"name": "island", "data_type": "TYPE_STRING", "dims": [-1, 1]}
    ]
    assert ok(api.get(path(first, "/versions/2/ready"))) == {"name": name, "ready": True}
    for tail in ("", "/ready", "/config"):
        assert "has no version '3'" in error(api.get(path(first, f"/versions/3{tail}")), 404)
    assert "There is no model 'nothing'" in error(api.post("/v2/models/nothing/infer", json=request), 404)


def test_the_repository_lists_loads_and_unloads(api, plane):
    name = plane["model"]
    assert name in ok(api.get("/v2/models"))["models"]
    assert {"name": name, "version": "1", "state": "READY", "reason": ""} in ok(api.post("/v2/repository/index"))
    for action in ("load", "unload"):
        assert api.post(f"/v2/repository/models/{name}/{action}").status_code == 200
        assert predicted(infer(api, plane, tensor(ROWS))) == pytest.approx(PLANE)
        error(api.post(f"/v2/repository/models/nothing/{action}"), 404)
