from tests.service.harness import as_csv, ok

ADMIN, PREDICT = "a" * 32, "p" * 32


def test_keys_and_limits_apply_in_each_protocols_shape(site):
    api = site.serve(admin_keys=ADMIN, predict_keys=PREDICT, max_prediction_bytes=1000)
    api.headers["Authorization"] = f"Bearer {ADMIN}"
    api.fit(api.upload(as_csv(x=range(30), y=range(0, 60, 2))), "line", target="y", algorithm="linear_regression")
    infer, invocations = "/v2/models/line/infer", "/v1/models/line/invocations"
    request = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [4]}]}

    del api.headers["Authorization"]
    assert "needs a key" in ok(api.post(infer, json=request), 401)["error"]
    assert ok(api.post(invocations, json={"inputs": [4]}), 401)["error_code"] == "UNAUTHENTICATED"
    for path in ("/v2/health/live", "/v2/health/ready", "/v1/models/line/ping", "/v1/models/line/versions/1/health"):
        assert api.get(path).status_code == 200

    api.headers["Authorization"] = f"Bearer {PREDICT}"
    assert round(ok(api.post(infer, json=request))["outputs"][0]["data"][0]) == 8
    assert list(map(round, ok(api.post(invocations, json={"inputs": [4, 5]}))["predictions"])) == [8, 10]
    assert "admin key" in ok(api.get("/v2/models"), 403)["error"]
    for tail in ("index", "models/line/load", "models/line/unload"):
        assert "admin key" in ok(api.post(f"/v2/repository/{tail}"), 403)["error"]
    assert "limit of 1,000 bytes" in ok(api.post(infer, json={**request, "id": "x" * 1000}), 413)["error"]
    assert "limit of 1,000 bytes" in ok(api.post(invocations, json={"inputs": [4] * 1000}), 413)["message"]
