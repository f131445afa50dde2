import json

import pandas as pd
import pytest

from tests.service.harness import GENTOO, address, codes, ok

PARQUET = "application/vnd.apache.parquet"


def invoke(api, version, body, content_type="application/json", **options):
    content = body if isinstance(body, str | bytes) else json.dumps(body)
    url = f"/v1/models/{version['model']}/invocations"
    return api.post(url, content=content, headers={"Content-Type": content_type}, params=options)


@pytest.mark.parametrize(
    ("content_type", "write"),
    [
        ("application/json", lambda table: {"dataframe_split": table.iloc[:, ::-1].to_dict("split")}),
        ("application/json", lambda table: {"dataframe_split": {"data": table.to_numpy().tolist()}}),
        ("application/json", lambda table: {"dataframe_split": pd.DataFrame(table.to_numpy()).to_dict("split")}),
        ("application/json;", lambda table: {"dataframe_records": table.to_dict("records"), "params": None}),
        ("application/json", lambda table: {"instances": table.to_dict("records")}),
        ("application/json", lambda table: {"instances": table.to_numpy().tolist()}),
        ("application/json", lambda table: {"inputs": table.to_dict("records")}),
        ("application/json", lambda table: {"inputs": table.to_numpy().tolist()}),
        ("application/json", lambda table: {"inputs": table.to_dict("list")}),
        ('Text/CSV; charset="UTF-8"', lambda table: table.to_csv(index=False)),
        (PARQUET, lambda table: table.astype({"island": "category"}).to_parquet()),
    ],
)
def test_every_form_gives_the_native_answer(api, species, penguin_rows, content_type, write):
    native = api.predict(species, penguin_rows, probabilities=True)
    reply = ok(invoke(api, species, write(pd.DataFrame(penguin_rows)), content_type, probabilities=True))
    assert len(set(reply["predictions"])) == 3
    assert reply.pop("warnings", []) == native["warnings"]
    assert reply == {field: native[field] for field in ("predictions", "classes", "probabilities")}


def test_one_row_may_be_sent_bare(api, species):
    for row in (GENTOO, list(GENTOO.values())):
        assert ok(invoke(api, species, {"inputs": row})) == {"predictions": ["Gentoo"]}


def test_nan_is_missing_but_not_within_text(api, species):
    row = {**GENTOO, "body_mass_g": float("nan"), 'a "NaN" \\': 1}
    reply = ok(invoke(api, species, {"inputs": row}))
    assert reply["predictions"] == ["Gentoo"]
    assert 'a "NaN"' in reply["warnings"][0]["message"]


def test_dates_and_booleans_come_as_pandas_writes_them(api, assorted):
    rows = [[0.1, True, "2024-01-05", None], [0.3, False, "2024-01-20", 30]]
    table = pd.DataFrame(rows, columns=["dose", "treated", "day", "level"]).astype({"day": "datetime64[ms]"})
    split = f'{{"dataframe_split": {table.to_json(orient="split", date_format="iso")}}}'
    for body, content_type in (
        (split, "application/json"),
        (table.to_csv(), "text/csv"),
        (table.to_parquet(), PARQUET),
    ):
        assert (
            ok(invoke(api, assorted, body, content_type))["predictions"] == api.predict(assorted, rows)["predictions"]
        )


@pytest.mark.parametrize("algorithm", ["gaussian_mixture", "kde", "pca"])
def test_tasks_without_a_target_give_the_native_predictions(api, fit, algorithm):
    version, rows = fit(algorithm, None), [[3, 1, 0], [80, 7, 60]]
    assert ok(invoke(api, version, {"inputs": rows})) == {"predictions": api.predict(version, rows)["predictions"]}


def test_several_targets_come_as_records(api, fit):
    version, rows = fit("mlp", ("noisy", "word")), [[3, 1, 0]]
    native = api.predict(version, rows, coverage=0.8)["targets"]
    records = [{name: part["predictions"][0] for name, part in native.items()}]
    assert ok(invoke(api, version, {"inputs": rows})) == {"predictions": records}
    assert ok(invoke(api, version, {"inputs": rows, "params": {"coverage": 0.8}}))["targets"] == native


def test_params_override_the_query(api, fit):
    version = fit("linear_regression", "noisy")
    native = api.predict(version, [{"a": 3}], coverage=0.8, absent="missing")
    body = {"inputs": {"a": 3}, "params": {"coverage": 0.8, "temperature": 1}}
    reply = ok(invoke(api, version, body, coverage=0.5, absent="missing"))
    assert reply["intervals"] == native["intervals"]
    assert codes(reply) == codes(native) | {"unknown_params"}


def test_a_large_csv_is_answered_alike(api, plane):
    reply = ok(invoke(api, plane, "c;b;a;note\n" + "0;1;3,5;x\n" * 5000, "text/csv"))
    assert reply["predictions"] == pytest.approx([36] * 5000)
    assert codes(reply) == {"extra_columns"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([[1, 2, 3]], "The body: Input should be a JSON object"),
        ({"rows": [[1, 2, 3]]}, "exactly one of 'dataframe_split', 'dataframe_records', 'instances', 'inputs'"),
        ({"inputs": [[1, 2, 3]], "instances": [[1, 2, 3]]}, "and has 'instances', 'inputs'"),
        ({"inputs": []}, "'inputs' must be a list of rows"),
        ({"inputs": {}}, "has no rows"),
        ({"instances": [[1, 2, 3], {"a": 1}]}, "all objects or all lists"),
        ({"dataframe_records": {"a": 1}}, "'dataframe_records' must be a list of rows"),
        ({"dataframe_records": [{"a": 1, "b": 2}]}, "Row 1 lacks 'c'"),
        ({"dataframe_split": {"columns": ["a"]}}, "dataframe_split.data: Field required"),
        ({"dataframe_split": {"data": 5}}, "dataframe_split.data must be a list of rows"),
        ({"dataframe_split": {"columns": [["a"]], "data": [[1]]}}, "columns must be a list of names"),
        ({"inputs": [[1, 2, 3], [1, 2]]}, "Row 2 has 2 values, not 3"),
        ({"inputs": {"a": [1, 2], "b": [1], "c": [1]}}, "The columns 'a', 'b' have 2 and 1 values"),
        ({"inputs": {"a": [1, "x"], "b": [1, 2], "c": [1, 2]}}, "Row 2, column 'a': 'x' is not a finite number"),
        ({"inputs": [[1, 2, 3]], "params": {"coverage": 2}}, "params.coverage: Input should be less than 1"),
        ({"inputs": [[1, 2, 3]], "params": {"probabilities": True}}, "gives no probabilities"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, plane, body, message):
    error = ok(invoke(api, plane, body), 400)
    assert error["error_code"] == "INVALID_PARAMETER_VALUE"
    assert message in error["message"]


def test_unreadable_bodies_are_refused(api, plane):
    assert ok(invoke(api, plane, '{"inputs": [NaN'), 400)["error_code"] == "BAD_REQUEST"
    assert "The CSV has no rows" in ok(invoke(api, plane, "a,b,c\n", "text/csv"), 400)["message"]
    assert "Parquet file is damaged" in ok(invoke(api, plane, "a,b,c\n", PARQUET), 400)["message"]
    huge = pd.DataFrame({"a": pd.array([False]).repeat(9_000_000)}).to_parquet()
    assert "unpacks to more than the limit" in ok(invoke(api, plane, huge, PARQUET), 413)["message"]


@pytest.mark.parametrize("content_type", ["", "text/plain", "text/csv; charset=latin-1", "application/json; format=x"])
def test_another_content_type_is_a_415_in_plain_text(api, plane, content_type):
    response = invoke(api, plane, {"inputs": [[1, 2, 3]]}, content_type)
    assert (response.status_code, response.headers["content-type"]) == (415, "text/plain; charset=utf-8")
    assert "'application/json', 'text/csv'" in response.text


def test_a_model_and_a_version_each_have_all_the_routes(api, plane):
    for prefix in (f"/v1/models/{plane['model']}", address(plane)):
        assert api.get(f"{prefix}/ping").text == api.get(f"{prefix}/health").text == "\n"
        assert api.get(f"{prefix}/version").text == api.contract.document["info"]["version"]
        assert ok(api.post(f"{prefix}/invocations", json={"inputs": [[3, 1, 0]]})) == {
            "predictions": [pytest.approx(31)]
        }
    unknown = {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "There is no such model or version."}
    for prefix in (f"/v1/models/{plane['model']}x", address({**plane, "version": 9})):
        assert ok(api.get(f"{prefix}/ping"), 404) == unknown
