"""A monitor as its user meets it."""

import struct

import pytest

from tests.service.harness import address, as_csv, codes, ok, refused
from tests.service.monitoring.support import label, monitor, promote, serve, status, train, upload, world


def route(version, tail):
    return f"/v1/models/{version['model']}{tail}"


def test_it_is_off_until_it_is_put_and_after_it_is_deleted(api, version):
    rows = world(3, 1)
    for tail in "/monitor", "/versions/1/monitor":
        assert refused(api.get(route(version, tail)), 404)["code"] == "no_monitor"
    assert "ids" not in api.predict(version, rows)
    assert monitor(api, version, sample=0.5) == ok(api.get(route(version, "/monitor")))
    assert monitor(api, version)["sample"] == 1
    assert len({*api.predict(version, rows)["ids"], *api.predict(version, rows[:1])["ids"]}) == 4
    ok(api.delete(route(version, "/monitor")), 204)
    assert "ids" not in api.predict(version, rows)
    assert refused(api.post(route(version, "/labels"), json={"rows": []}), 404)["code"] == "no_monitor"


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"challenger": 7}, "unknown_version"), ({"id_column": "y"}, "invalid_id_column"), ({"sample": 0}, None)],
)
def test_settings_that_cannot_work_are_refused(api, version, settings, code):
    problem = refused(api.put(route(version, "/monitor"), json=settings))
    assert problem["errors"][0]["loc"][-1] in settings
    assert code in (None, problem["code"])


def test_a_refutation_closes_the_gate_outlives_the_monitor_and_yields_to_corrected_labels(api, version):
    monitor(api, version)
    serve(api, version, world(1000, 1))
    healthy = status(api, version, rows=1000, labelled=1000)
    assert (healthy["status"], healthy["drift"], healthy["alpha"]) == ("unrefuted", [], 0.025)
    assert healthy["error"]["bound"] == version["certificate"]["error_bound_after_selection"]
    assert healthy["error"]["low"] < healthy["error"]["observed"] < healthy["error"]["high"] < 0.15

    rows = world(200, 2)
    ids, upside_down = serve(api, version, rows, None)["ids"], [{"yes": "no", "no": "yes"}[row["y"]] for row in rows]
    label(api, version, ids, upside_down)
    assert status(api, version, status="refuted", kind="guarantee")["error"]["refuted_at_row"] == 1050
    assert refused(promote(api, version, max_error=0.4), 409)["code"] == "certificate_refuted"
    series = f'boundwise_certificate_refuted{{model="{version["model"]}",serving="true",version="1"}} 1.0'
    assert series in api.get("/metrics").text
    listed = ok(api.get("/v1/models", params={"summaries": True, "limit": 1}))["items"]
    assert [(model["name"], model["monitor"]["status"]) for model in listed] == [(version["model"], "refuted")]

    assert label(api, version, ids, [row["y"] for row in rows]) == {"accepted": 200, "repeated": 0, "unmatched": 0}
    assert status(api, version, status="unrefuted")["labelled"] == 1200
    ok(promote(api, version, max_error=0.4))

    label(api, version, ids, upside_down)
    status(api, version, status="refuted")
    ok(api.delete(route(version, "/monitor")), 204)
    monitor(api, version)
    assert status(api, version, status="refuted", rows=0)["alpha"] == 0.05 / 6


def test_labels_come_in_any_order_and_form(api, version):
    monitor(api, version, id_column="order")
    rows = [{**row, "order": number} for number, row in enumerate(world(4, 1))]
    assert label(api, version, ["0", 1.0], ["yes", "no"]) == {"accepted": 2, "repeated": 0, "unmatched": 2}
    answer = api.predict(version, [*rows, rows[0]])
    assert (answer["ids"], answer["warnings"]) == (["0", "1", "2", "3", "0"], [])
    content = "Order;y\r\n0;yes\r\n2; YES \r\n3;maybe\r\n9;\r\n".encode("utf-16")
    receipt = ok(api.post(route(version, "/labels"), content=content, headers={"content-type": "text/csv"}))
    assert codes(receipt) == {"unknown_class", "missing_label"}
    assert (receipt["accepted"], receipt["repeated"], receipt["unmatched"]) == (2, 1, 0)
    wrong = sum(guess != truth for guess, truth in zip(answer["predictions"], ["yes", "no", "yes", "?"], strict=False))
    assert status(api, version, rows=4, labelled=4)["error"]["errors"] == wrong
    for bad in {"id": "0"}, {"id": None, "label": "no"}, {"id": "x" * 201, "label": "no"}, {"id": "0", "label": [1]}:
        refused(api.post(route(version, "/labels"), json={"rows": [bad]}))
    refused(api.post(route(version, "/labels"), content="{"), 400)


def test_a_row_without_its_id_is_answered_all_the_same(api, version):
    monitor(api, version, id_column="Ticket no")
    first, *others = world(4, 1)
    rows = [{**first, "ticket_no": "t"}, others[0], {**others[1], "Ticket no": {}}, {**others[2], "Ticket no": "a\0b"}]
    answer = api.predict(version, rows)
    assert (answer["ids"][0], len(set(answer["ids"])), codes(answer)) == ("t", 4, {"missing_id"})
    status(api, version, rows=4)


def test_every_protocol_and_a_large_body_give_ids(api, version):
    monitor(api, version, id_column="order")
    names = ["order", "a", "b", "c", "town"]
    batches = [{name: [row[name] for row in world(size, 1)] for name in names} for size in (2, 2, 2, 2, 600)]
    orders = [columns["order"] for columns in batches]
    invoked = ok(api.post(route(version, "/invocations"), json={"inputs": batches[0]}))
    assert invoked["ids"] == orders[0]

    def infer(columns, **fields):
        kinds = {name: "BYTES" if name in ("order", "town") else "FP64" for name in names}
        inputs = [{"name": name, "datatype": kinds[name], "shape": [2], "data": columns[name]} for name in names]
        return api.post(f"/v2/models/{version['model']}/infer", json={"inputs": inputs, **fields})

    assert ok(infer(batches[1]))["outputs"][-1] == {
        "name": "ids",
        "datatype": "BYTES",
        "shape": [2, 1],
        "data": orders[1],
    }
    binary = infer(batches[2], outputs=[{"name": "ids", "parameters": {"binary_data": True}}])
    assert binary.content.endswith(b"".join(struct.pack("<I", len(text)) + text.encode() for text in orders[2]))
    assert ok(api.get(f"/v2/models/{version['model']}"))["outputs"][-1]["name"] == "ids"
    for columns in batches[3:]:
        sent = api.post(route(version, "/predict"), content=as_csv(**columns), headers={"content-type": "text/csv"})
        assert ok(sent)["ids"] == columns["order"]
    status(api, version, rows=608)


def test_a_sample_is_the_same_ids_every_time(api, version):
    monitor(api, version, id_column="order", sample=0.25)
    rows = world(800, 1)
    api.predict(version, rows)
    api.predict(version, rows[::-1])
    unmatched = label(api, version, [row["order"] for row in rows], [row["y"] for row in rows])["unmatched"]
    assert 550 < unmatched < 650
    status(api, version, rows=800 - unmatched, labelled=800 - unmatched)


def test_alarms_that_rest_on_an_assumption_are_estimates(api, version):
    monitor(api, version)
    rows = [{**row, "y": "no"} for row in world(40, 1)]
    serve(api, version, rows * 5)
    assert "dependent_rows" in codes(status(api, version, status="refuted", kind="estimate"))
    ok(promote(api, version, max_error=0.4))

    ok(api.delete(route(version, "/monitor")), 204)
    monitor(api, version)
    answer = serve(api, version, world(1000, 2), None)
    label(api, version, answer["ids"][:40], [{"yes": "no", "no": "yes"}[y] for y in answer["predictions"][:40]])
    assert "few_labels" in codes(status(api, version, labelled=40, status="unrefuted"))
    monitor(api, version, missing_labels="random")
    status(api, version, status="refuted", kind="estimate")
    ok(promote(api, version, max_error=0.4))


def test_drift_is_named_live_and_in_a_table(api, version):
    monitor(api, version, store_inputs=False)
    rows = world(500, 1, shift=1)
    serve(api, version, rows)
    (moved,) = status(api, version, labelled=500, status="unrefuted")["drift"]
    assert (moved["column"], moved["measure"], moved["ongoing"]) == ("c", "value", True)
    job = ok(api.post(route(version, "/monitor/datasets"), params={"wait": 180}, json={}))
    assert (job["error"]["code"], job["target"]) == ("no_labelled_rows", "y")
    tables = {
        ("c",): rows,
        (): sorted(world(500, 2), key=lambda row: row["a"]),
        ("a", "y"): [{**row, "a": row["a"] + 2} for row in world(500, 3)],
    }
    for columns, content in tables.items():
        found = api.run("/v1/drift", model=version["model"], dataset=upload(api, content)["id"])
        assert sorted(column["column"] for column in found["drift"]) == list(columns)
    (job,) = ok(api.get("/v1/jobs", params={"model": version["model"], "limit": 1}))["items"]
    assert job["target"] == "y"
    assert found["drift"][0]["event"] in api.get(f"/v1/jobs/{job['id']}/report").text


def test_a_challenger_with_a_column_of_its_own_wins_and_the_log_trains_the_next(api, table):
    champion = train(api, table, features=["a", "town"])
    ok(promote(api, champion))
    challenger = train(api, table, champion["model"], features=["a", "b"])
    monitor(api, champion, id_column="order")
    early = world(70, 3)
    serve(api, champion, early, None)
    monitor(api, champion, id_column="order", challenger=2)
    assert refused(promote(api, challenger, require_better=True, force=True), 409)["code"] == "not_better"

    rows = world(600, 1)
    rows[0]["b"] = "broken"
    del rows[1]["b"]
    assert serve(api, champion, rows)["warnings"] == []
    label(api, champion, [row["order"] for row in early], [row["y"] for row in early])
    contest = status(api, champion, labelled=670)["challenger"]
    assert (contest["verdict"], contest["rows"], contest["labelled"], contest["failed"]) == ("better", 600, 600, 2)
    assert 0 < contest["low"] < contest["lead"] < contest["high"]
    assert status(api, challenger, rows=0)["challenger"] is None
    won, unused = (api.get(address(version, "/monitor/report")).text for version in (champion, challenger))
    assert (won.count('class="plot"'), unused.count('class="plot"')) == (2, 0)
    assert contest["statement"] in won

    stored = api.run(route(champion, "/monitor/datasets"))
    assert (stored["rows"], sorted(stored["columns"])) == (670, ["a", "b", "order", "town", "y"])
    found = {row[0]: row for row in api.rows({"id": stored["dataset"]}, limit=1000)}
    assert found[rows[5]["order"]] == [rows[5][name] for name in stored["columns"]]

    monitor(api, champion)
    monitor(api, champion, challenger=2)
    refused(promote(api, challenger, require_better=True, force=True), 409)
    serve(api, champion, world(600, 2))
    contest = status(api, champion, labelled=1270)["challenger"]
    assert (contest["rows"], contest["alpha"]) == (600, 0.05 / 6)
    ok(promote(api, challenger, require_better=True, force=True))
    # A version in production is not asked to have beaten itself.
    ok(api.put(f"/v1/models/{challenger['model']}/aliases/stable", json={"version": 2, "require_better": True}))
    assert refused(promote(api, champion, require_better=True, force=True), 409)["code"] == "not_better"


def test_several_targets_a_regressor_and_groups(api):
    def customers(rows, first):
        return [{**row, "customer": f"c{first + number // 2}"} for number, row in enumerate(rows)]

    dataset = upload(api, customers(world(2000, 0), 0))
    version = train(api, dataset, target=["y", "size"], group="customer", algorithm="mlp", features=["a", "b"])
    monitor(api, version, id_column="order")
    rows = customers(world(400, 1), 5000)
    api.predict(version, rows)
    truths = [{"id": row["order"], "y": row["y"], "size": f"{row['size'] + 5:.3f}"} for row in rows]
    ok(api.post(route(version, "/labels"), json={"rows": truths}))
    state = status(api, version, rows=400, labelled=400, status="refuted", kind="guarantee", error=None)
    assert state["targets"]["y"]["refuted_at"] is None
    assert [state["targets"]["size"][field] for field in ("bound", "rows", "errors")] == [0.1, 200, 200]
    assert "'size'" in state["statement"]
    api.predict(version, world(5, 2))
    assert "dependent_rows" in codes(status(api, version, rows=405, kind="guarantee"))


def test_a_model_without_a_target_has_drift_alone_and_takes_its_monitor_with_it(api, table):
    version = api.fit(table, features=["a", "c"], algorithm={"name": "kmeans", "n_clusters": 2})
    monitor(api, version)
    serve(api, version, world(300, 1, shift=2), None)
    assert [column["column"] for column in status(api, version, rows=300, status="no_certificate")["drift"]] == ["c"]
    assert refused(api.post(route(version, "/labels"), json={"rows": []}), 409)["code"] == "no_target"
    ok(api.delete(address(version)), 204)
    again = api.fit(table, version["model"], features=["a"], algorithm="kde")
    assert "ids" not in api.predict(again, world(1, 1))


def test_the_log_reads_as_its_table_did_and_a_challenger_is_judged_by_costs(api):
    def line(index, row):
        a, b = f"{round(5000 + 1000 * row['a']):_}".replace("_", "."), f"{row['b']:.3f}".replace(".", ",")
        note = f"word {index % 7} and {row['town']}"
        return f"{row['order']};{a};{b};{13 + index % 9}.02.2025;{note};{int(row['y'] == 'yes')}"

    def sheet(rows):
        return "\n".join(["order;a;b;day;note;y", *(line(*pair) for pair in enumerate(rows))])

    dataset = api.upload(sheet(world(600, 0)), type="note:text")
    recipe = {"features": ["a", "b", "day", "note"], "costs": {"1": {"0": 4}}}
    champion = train(api, dataset, **recipe)
    train(api, dataset, champion["model"], features=["b"])
    monitor(api, champion, id_column="order", challenger=2)
    content, as_text = sheet(world(300, 1)), {"content-type": "text/csv"}
    answers = [
        ok(api.post(route(champion, f"/versions/{number}/predict"), content=content, headers=as_text))
        for number in (1, 2)
    ]
    ok(api.post(route(champion, "/labels"), content=content, headers=as_text))
    sent = api.rows(api.upload(content, like=dataset["id"]), limit=300)
    ours, theirs = (
        sum(
            {(1, 0): 1, (0, 1): 0.25}.get((row[-1], guess), 0)
            for row, guess in zip(sent, answer["predictions"], strict=True)
        )
        for answer in answers
    )
    contest = status(api, champion, labelled=300)["challenger"]
    assert (contest["verdict"], contest["lead"]) == ("worse", pytest.approx((ours - theirs) / 300))
    stored = api.run(route(champion, "/monitor/datasets"))
    assert sorted(api.rows({"id": stored["dataset"]}, limit=1000)) == sorted(sent)
