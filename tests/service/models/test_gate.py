"""Decisions through the API: certified, compared, gated, refuted, reported and exported."""

import pytest

from tests.algorithms.guarantees.test_decisions import COSTS, MODEL, payments
from tests.service.harness import address, as_csv, codes, ok, refused, unique
from tests.service.images.samples import in_base64, stripes, zipped
from tests.service.monitoring.support import label, monitor, promote, serve, status, train, upload, world
from tests.service.pages.test_reports import Report


def last_move(api, version):
    return ok(api.get(f"/v1/models/{version['model']}/aliases/production/history"))["items"][0]


def copy_of(api, version):
    return ok(
        api.post(f"/v1/models/{unique('copy')}/imports", content=api.get(address(version, "/export")).content), 201
    )


def named(version):
    return {"model": version["model"], "version": version["version"]}


@pytest.fixture(scope="module")
def data(api):
    return api.upload(as_csv(**payments(6000, 4)))


@pytest.fixture(scope="module")
def costed(api, data):
    return api.train(data, target="y", **MODEL, costs=COSTS, segments=["shop"])


@pytest.fixture(scope="module")
def plain(api, data):
    return api.train(data, target="y", **MODEL, threshold=0.5, positive_class="fraud")


def test_each_limit_is_held_against_its_figure_after_selection(api, costed):
    certificate = costed["certificate"]
    cost, missed = certificate["cost_bound_after_selection"], certificate["per_class"][0]["error_bound_after_selection"]
    worst = max(segment["error_bound_after_selection"] for segment in certificate["segments"])

    def limits(factor):
        return {
            "max_cost": cost * factor,
            "max_class_error": {"fraud": missed * factor},
            "max_segment_error": worst * factor,
        }

    for field, limit in limits(0.999).items():
        assert refused(promote(api, costed, **limits(1.001) | {field: limit}), 409)["code"] == "guarantee_too_weak"
    ok(promote(api, costed, **limits(1.001), reason="cheaper"))
    move = last_move(api, costed)
    assert (move["reason"], move["conditions"], move["key_id"]) == ("cheaper", limits(1.001), None)
    assert [figure["value"] for figure in move["certified"]] == pytest.approx([cost, missed, worst])


def test_a_move_without_limits_keeps_the_main_figure(api, plain):
    ok(promote(api, plain))
    (figure,) = last_move(api, plain)["certified"]
    assert (figure["condition"], figure["kind"]) == (None, "guarantee")
    assert figure["value"] == plain["certificate"][figure["figure"]]


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_cost": 9}, "wrong_gate"),
        ({"max_segment_error": 1}, "wrong_gate"),
        ({"max_class_error": {"ok": 1, "frod": 1}}, "unknown_class"),
        ({"max_class_error": {"frod": 1}}, "unknown_class"),
    ],
)
def test_a_limit_that_could_not_fail_is_refused(api, plain, limit, code):
    assert refused(promote(api, plain, **limit))["code"] == code


def test_the_cheaper_model_wins_a_comparison_though_it_errs_more(api, costed, plain):
    models = [named(costed), named(plain)]
    by_cost, by_error = api.run("/v1/comparisons", models=models), api.run("/v1/comparisons", models=models, costs=None)
    assert (by_cost["test"], by_cost["kind"], by_cost["costs"]) == ("betting", "guarantee", COSTS)
    assert by_cost["statement"].startswith("The first is cheaper")
    assert by_cost["difference"] == pytest.approx(by_cost["metrics"][0]["cost"] - by_cost["metrics"][1]["cost"])
    assert by_error["statement"].startswith("The second is better")


def test_decisions_are_reported_and_survive_an_export(api, costed):
    report = Report(api.get(address(costed, "/report")))
    assert "Cost bound" in report.text()
    assert "new shop" in report.text("By segment")
    copy, rows = copy_of(api, costed), [{"x": x / 4, "shop": "old"} for x in range(-8, 8)]
    assert api.predict(copy, rows)["predictions"] == api.predict(costed, rows)["predictions"]
    for field in "cost_bound", "segments":
        assert copy["certificate"][field] == costed["certificate"][field]


def test_a_threshold_that_is_refused_still_counts_as_a_use_of_the_holdout(api):
    data = api.upload(as_csv(**payments(3000, 5)))
    recipe = {"target": "y", **MODEL, "positive_class": "fraud", "repeated_rows": "natural"}
    job = api.job(ok(api.submit(data, **recipe, threshold={"precision": 0.99}), 202), wait=180)
    assert (job["status"], job["error"]["code"]) == ("failed", "threshold_not_certified")
    version = api.train(data, **recipe, threshold={"recall": 0.7})
    assert version["certificate"]["holdout_uses"] == 2
    report = Report(api.get(address(version, "/report"))).text()
    assert "Recall bound" in report
    assert "repeated_rows natural" in report
    copy = copy_of(api, version)
    assert (copy["threshold"], copy["certificate"]["threshold"]) == (
        version["threshold"],
        version["certificate"]["threshold"],
    )


def test_a_refutation_stays_with_the_version_and_closes_the_gate(api):
    table, fresh = payments(1000, 6), payments(1000, 7)
    data, recipe = api.upload(as_csv(**table)), {"target": "y", "algorithm": "naive_bayes", "cv": None}
    version = api.train(data, **recipe)

    def evaluate(rows):
        return codes(api.run("/v1/evaluations", **named(version), dataset=api.upload(as_csv(**rows))["id"]))

    def flipped(rows):
        return rows | {"y": ["ok" if truth == "fraud" else "fraud" for truth in rows["y"]]}

    assert "certificate_refuted" not in evaluate(fresh)
    # With the training rows among them, these give only an estimate.
    assert "certificate_refuted" in evaluate({name: [*table[name], *flipped(fresh)[name]] for name in table})
    ok(promote(api, version, max_error=0.5))

    assert "certificate_refuted" in evaluate(flipped(fresh))
    (refutation,) = ok(api.get(address(version, "/refutations")))["items"]
    assert ok(api.get(address(version, "/certificate")))["refuted"] == refutation["message"]
    assert ok(api.get(address(version)))["certificate"] == version["certificate"]
    assert refutation["message"] in Report(api.get(address(version, "/report"))).text(
        "The certificate has been refuted"
    )
    copy = copy_of(api, version)
    again, other = (api.train(data, model=version["model"], **recipe, seed=seed) for seed in (0, 1))
    ok(promote(api, other, max_error=0.5))
    for refuted in version, copy, again:
        assert ok(api.get(address(refuted, "/refutations")))["items"] == [refutation]
        assert refused(promote(api, refuted, max_error=0.5), 409)["code"] == "certificate_refuted"
    ok(promote(api, version))
    ok(promote(api, copy, max_error=0.5, allow_estimate=True))
    assert last_move(api, copy)["certified"][0]["kind"] == "estimate"
    ok(api.delete(f"/v1/models/{copy['model']}/aliases/production"), 204)
    ok(api.delete(address(copy)), 204)


def test_an_imported_refutation_is_not_withdrawn_by_a_monitor_that_did_not_find_it(api):
    version, rows = train(api, upload(api, world(1000, 0))), world(200, 1)
    monitor(api, version)
    label(api, version, serve(api, version, rows, None)["ids"], [{"yes": "no", "no": "yes"}[row["y"]] for row in rows])
    status(api, version, status="refuted", kind="guarantee")

    copy = copy_of(api, version)
    monitor(api, copy)
    serve(api, copy, world(10, 2))
    assert status(api, copy, labelled=10)["status"] == "refuted"
    assert refused(promote(api, copy, max_error=0.5), 409)["code"] == "certificate_refuted"
    for imported in copy, copy_of(api, copy):
        (refutation,) = ok(api.get(address(imported, "/refutations")))["items"]
        assert (refutation["source"], refutation["reference"]) == ("monitor", "imported:1")


def test_a_version_that_resizes_images_differently_breaks_no_caller(api):
    files, model = stripes(20), unique("images")
    for size in "8", "4":
        version = api.fit(api.upload(zipped(files), image_size=size), model, target="label", algorithm="knn")
        assert version["inputs"][0]["image_shape"] == [int(size), int(size), 1]
        ok(promote(api, version))
        ok(api.post(f"/v1/models/{model}/predict", json={"rows": [{"image": in_base64(files["flat/00000.png"])}]}))
