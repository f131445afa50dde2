import csv
import io
import json
import math
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest
from typer.testing import CliRunner

from boundwise.cli import app, prediction_tables
from tests.service.harness import ENDLESS, PENGUINS, as_csv, eventually, ok, unique

ADMIN_KEY, PREDICT_KEY = "a" * 32, "p" * 32
LABELS = ["=1+1", "[bold]b[/bold]:smile:", "\x1b[31mred"]


@pytest.fixture(scope="module")
def server(module_site):
    """It has keys, and takes 150 penguins in one prediction but not all of them."""
    settings = {"admin_keys": ADMIN_KEY, "predict_keys": PREDICT_KEY, "max_prediction_bytes": 10_000}
    api = module_site.serve(**settings)
    api.headers["Authorization"] = f"Bearer {ADMIN_KEY}"
    api.environment = {"BOUNDWISE_URL": str(api.base_url), "BOUNDWISE_KEY": ADMIN_KEY}
    return api


@pytest.fixture(scope="module")
def run(server):
    def invoke(*arguments, code=0, stdin=None, key=ADMIN_KEY):
        environment = {**server.environment, "BOUNDWISE_KEY": key}
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture(scope="module")
def trained(run):
    return run("train", PENGUINS, "--target", "species", "--algorithm", "knn", "--grid", "n_neighbors=200,3")


@pytest.fixture
def on_terminal(server):
    """Starts the command on a terminal of its own. `screen()` is all that it has shown so far."""
    started = []

    def start(*arguments):
        ours, theirs = pty.openpty()
        command = [sys.executable, "-m", "boundwise", *map(str, arguments)]
        environment = os.environ | server.environment | {"TERM": "xterm", "COLUMNS": "200"}
        # A suite that runs in the background ignores SIGINT, and its children would too.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        signal.signal(signal.SIGINT, before)
        os.close(theirs)
        os.set_blocking(ours, False)
        shown = bytearray()

        def screen():
            with suppress(OSError):
                while piece := os.read(ours, 1 << 16):
                    shown.extend(piece)
            return shown.decode(errors="replace")

        process.screen = screen
        started.append((process, ours))
        return process

    yield start
    for process, terminal in started:
        process.kill()
        process.wait()
        os.close(terminal)


def ended(process):
    eventually(lambda: (process.screen(), process.poll())[1] is not None)
    return process.returncode, process.screen()


def table(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_train_uploads_and_prints_the_leaderboard_and_the_certificate(server, trained):
    version = ok(server.get("/v1/models/species/versions/1"))
    leaders = [line.split() for line in trained.stdout.splitlines() if line.lstrip("* ").startswith("knn")]
    assert leaders[0][:4] == ["*", "knn", "n_neighbors=3", f"{version['cv']['candidates'][1]['mean']:.3f}"]
    assert leaders[1][:2] == ["knn", "n_neighbors=200"]
    assert trained.stdout.splitlines()[-1] == version["certificate"]["statement"]
    assert "Uploaded penguins: 344 rows" in trained.stderr
    assert "[word_as_missing]" in trained.stderr


def test_a_grid_over_preprocessing_names_its_candidates(run, trained):
    options = "--target", "bill_depth_mm", "--algorithm", "ridge", "--grid", "preprocessing.pca=1,null"
    printed = run("train", "penguins", *options).stdout
    leaders = [line.lstrip("* ").split()[1] for line in printed.splitlines() if line.lstrip("* ").startswith("ridge")]
    assert leaders == ["preprocessing.pca=null", "preprocessing.pca=1"]
    assert "version 1: ridge preprocessing.pca=null, fitted" in printed


def test_options_prevail_over_a_recipe(run, trained, tmp_path):
    recipe = {"target": "sex", "algorithm": {"name": "knn", "n_neighbors": 9}, "cv": None, "seed": 4}
    (file := tmp_path / "recipe.json").write_text(json.dumps(recipe))
    options = "--target", "island", "--set", "n_neighbors=1", "--ignore", "year", "--json"
    version = json.loads(run("train", "penguins", "--recipe", file, *options).stdout)
    changed = {"target": "island", "algorithm": {"name": "knn", "n_neighbors": 1}, "ignore": ["year"]}
    assert (version["model"], version["request"]) == ("island", {**recipe, **changed, "dataset": version["dataset"]})


def test_copies_are_declared_in_training_and_in_an_evaluation(run, tmp_path):
    for name, start in ("first", 0.1), ("later", 0.6):
        rows = "".join(f"{math.sin(start + row)},{row % 2}\n" * 3 for row in range(100))
        (tmp_path / f"{name}.csv").write_text("x,copied\n" + rows)
    options = "--target", "copied", "--algorithm", "naive_bayes", "--repeated-rows", "copies"
    assert "copies counted once" in run("train", tmp_path / "first.csv", *options).stdout
    doubted = run("evaluate", "copied", tmp_path / "later.csv", "--repeated-rows", "auto")
    assert "[repeated_rows]" in doubted.stderr
    assert "copied version 1 on 300 rows: accuracy" in doubted.stdout
    assert json.loads(run("evaluate", "copied", "later", "--json").stdout)["certificate"]["holdout_rows"] == 100


def test_train_takes_groups_and_a_time_that_stays_an_input(run, server):
    days = range(200)
    data = server.upload(as_csv(day=days, shop=[f"s{day // 4}" for day in days], y=[day / 3 for day in days]))["id"]
    options = "--target", "y", "--model", unique("sales"), "--algorithm", "ridge", "--json"
    recipe = json.loads(run("train", data, *options, "--group", "shop", "--time", "day", "--keep-time").stdout)[
        "recipe"
    ]
    assert (recipe["group"], recipe["time"], recipe["features"]) == ("shop", "day", ["day"])


def test_a_time_budget_ends_a_search(run, trained):
    options = "--target", "body_mass_g", "--time-budget", "0.001", "--json"
    version = json.loads(run("train", "penguins", *options).stdout)
    assert version["request"]["search"] == {"time_budget": 0.001}
    assert "time_budget" in {warning["code"] for warning in version["warnings"]}


def test_upload_reads_standard_input_as_told(run):
    options = "--name", "air", "--read", "missing=-200", "--read", "missing=-1", "--json"
    dataset = json.loads(run("upload", "-", *options, stdin="level\n-200\n-1\n4\n").stdout)
    assert (dataset["name"], dataset["columns"][0]["missing"]) == ("air", 2)


def test_models_jobs_and_bounds_are_listed_and_shown(run, server, trained):
    ok(server.put("/v1/models/species/aliases/staging", json={"version": 1}))
    assert ["species", "1", "staging=1"] in [line.split() for line in run("models").stdout.splitlines()]
    assert run("models", "species").stdout.splitlines()[-1].split()[:3] == ["1", "staging", "knn"]
    assert run("models", "species", "staging").stdout == trained.stdout
    jobs = json.loads(run("jobs", "--status", "succeeded", "--json").stdout)
    job = next(job for job in jobs if job["result"]["model"] == "species")
    assert job["id"] in run("jobs").stdout
    assert run("jobs", job["id"], "--wait").stdout.endswith(trained.stdout)
    assert "already succeeded" in run("jobs", job["id"], "--cancel", code=1).stderr
    assert "haussler" in run("bound").stdout
    example = run("bound", "haussler").stdout.split("For example: boundwise")[1]
    assert run(*example.split()).stdout.startswith("m = 99\nWith 95% confidence")


@pytest.mark.parametrize(
    ("recipe", "options", "columns"),
    [
        (
            {"target": "sex", "algorithm": "naive_bayes"},
            ["--probabilities", "--coverage", "0.8"],
            "prediction probability_female probability_male in_set_female in_set_male",
        ),
        (
            {"target": ["body_mass_g", "year"], "algorithm": {"name": "mlp", "epochs": 3}},
            ["--coverage", "0.8"],
            " ".join(f"{name}_prediction{end}" for name in ("body_mass_g", "year") for end in ("", "_low", "_high")),
        ),
        ({"algorithm": "kmeans"}, [], "cluster"),
        ({"algorithm": {"name": "pca", "n_components": 2}}, [], "component_1 component_2"),
        ({"algorithm": "gaussian_mixture", "task": "density", "features": ["body_mass_g"]}, [], "log_density density"),
    ],
)
def test_a_file_over_the_limit_gets_the_same_table_from_a_batch(
    run, server, trained, monkeypatch, recipe, options, columns
):
    monkeypatch.setattr(prediction_tables, "_PAGE_ROWS", 200)
    model, before = unique("model"), ok(server.get("/v1/datasets"))
    assert (
        f"{model} version 1"
        in run("train", "penguins", "--model", model, "--recipe", json.dumps({**recipe, "cv": None})).stdout
    )
    head = "".join(PENGUINS.read_text().splitlines(keepends=True)[:151])
    small = run("predict", model, "-", *options, stdin=head, key=PREDICT_KEY)
    large = run("predict", model, PENGUINS, *options)
    assert "batch prediction" in large.stderr
    assert table(small)[0] == columns.split()
    assert len(table(large)) == 345
    direct, batch = (pd.read_csv(io.StringIO(result.stdout), nrows=150) for result in (small, large))
    pd.testing.assert_frame_equal(direct, batch, check_dtype=False)
    assert ok(server.get("/v1/datasets")) == before


def test_reasons_need_the_admin_key_and_are_the_same_from_a_batch(run, trained):
    head = "".join(PENGUINS.read_text().splitlines(keepends=True)[:6])
    command = "predict", "species", "-", "--reasons", "2"
    assert "[admin_key_required]" in run(*command, stdin=head, key=PREDICT_KEY, code=1).stderr
    direct, batch = (
        pd.read_csv(io.StringIO(run(*command, *more, stdin=head).stdout)) for more in ([], ["--with-inputs"])
    )
    assert list(direct)[1:4] == ["reason_1_column", "reason_1_value", "reason_1_contribution"]
    pd.testing.assert_frame_equal(direct, batch.iloc[:, -len(direct.columns) :], check_dtype=False)


@pytest.mark.parametrize(
    ("target", "options", "added"),
    [
        ("sex", "--coverage 0.7 --sets per_class --max-error 0.3", ["in_set_female", "in_set_male", "confident"]),
        ("body_mass_g", "--coverage 0.7 --intervals adaptive", ["prediction_low", "prediction_high"]),
    ],
)
def test_the_options_of_a_prediction_are_the_same_from_a_batch(run, trained, target, options, added):
    model, head = unique("model"), "".join(PENGUINS.read_text().splitlines(keepends=True)[:31])
    run("train", "penguins", "--model", model, "--target", target, "--algorithm", "knn")
    command = "predict", model, "-", *options.split()
    direct = pd.read_csv(io.StringIO(run(*command, stdin=head, key=PREDICT_KEY).stdout))
    batch = pd.read_csv(io.StringIO(run(*command, "--with-inputs", stdin=head).stdout))
    assert list(direct) == ["prediction", *added]
    pd.testing.assert_frame_equal(direct, batch[direct.columns], check_dtype=False)
    assert "[no_coverage]" in run("predict", model, "-", *options.split()[2:], stdin=head, code=1).stderr


def test_another_format_is_predicted_with_its_inputs(run, trained, tmp_path):
    birds, output = pd.read_csv(PENGUINS).iloc[[0, 200]], tmp_path / "out.csv"
    birds.to_parquet(tmp_path / "birds.parquet", index=False)
    assert run("predict", "species", tmp_path / "birds.parquet", "--with-inputs", "-o", output).stdout == ""
    written = pd.read_csv(output)
    assert list(written) == [*birds, "prediction"]
    assert list(written["prediction"]) == ["Adelie", "Gentoo"]
    run("predict", "species", "-", "-o", output, stdin="island\nDream\n", code=1)
    assert pd.read_csv(output).equals(written)


def test_users_text_stays_text(run, on_terminal, tmp_path):
    (file := tmp_path / "odd.csv").write_text(as_csv(x=[0.5, 10.5, 20.5] * 2, **{"[red]y": LABELS * 2}))
    shown = run("upload", file).stdout
    assert all(text in shown for text in ("[red]y", LABELS[1], r"\x1b[31mred"))
    run("train", "odd", "--target", "[red]y", "--algorithm", "decision_tree", "--recipe", '{"preset": "textbook"}')
    assert json.loads(run("predict", "red-y", file, "--json").stdout)["rows"] == [[label] for label in LABELS * 2]
    assert table(run("predict", "red-y", file))[1:4] == [["'=1+1"], [LABELS[1]], [LABELS[2]]]
    code, screen = ended(on_terminal("predict", "red-y", file))
    assert (code, "\x1b" in screen, r"\x1b[31mred" in screen) == (0, False, True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("train penguins --target specie", 1, "Did you mean 'species'? [unknown_column]"),
        ("train nowhere.csv --target y", 1, "There is no file 'nowhere.csv'"),
        ("train no/where.csv --target y", 1, "no/where.csv: No such file"),
        ("predict species nowhere.csv", 1, "nowhere.csv: No such file"),
        ("models nobody", 1, "[unknown_model]"),
        ("models a/b", 1, "is not a name"),
        ("bound nothing", 1, "There is no bound 'nothing'"),
        ("bound haussler h_size", 2, "name=value"),
        ("train penguins", 2, "--target"),
        ("train penguins --target sex --set C=1", 2, "--algorithm"),
        ("train penguins --target sex --recipe {", 2, "not valid JSON"),
        ("jobs --cancel", 2, "job's id"),
    ],
)
def test_a_mistake_is_explained_and_prints_no_result(run, trained, arguments, code, message):
    result = run(*arguments.split(), "--json", code=code)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_failed_job_is_a_failure(run, trained):
    recipe = json.dumps({**ENDLESS, "time_limit": 0.2})
    assert "[time_limit]" in run("train", "penguins", "--recipe", recipe, code=1).stderr
    assert "[time_limit]" in run("jobs", json.loads(run("jobs", "--limit", 1, "--json").stdout)[0]["id"]).stdout


def test_without_a_key_or_a_server_it_says_what_to_do(run):
    assert "BOUNDWISE_KEY" in run("models", key="", code=1).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = run("models", "--url", f"127.0.0.1:{deaf.getsockname()[1]}", code=3).stderr
    assert "`boundwise serve`" in said
    assert len(said.splitlines()) == 1


def interrupt_at_the_bar(process):
    eventually(lambda: "━" in process.screen())
    process.send_signal(signal.SIGINT)
    return ended(process)


def test_ctrl_c_cancels_the_commands_own_job(server, trained, on_terminal):
    code, screen = interrupt_at_the_bar(on_terminal("train", "penguins", "--recipe", json.dumps(ENDLESS)))
    job = ok(server.get("/v1/jobs"))["items"][0]
    assert (code, job["status"]) == (130, "cancelled")
    assert f"Job {job['id']} was cancelled." in screen


def test_ctrl_c_leaves_a_job_that_it_only_followed(run, server, trained, on_terminal):
    job_id = run("train", "penguins", "--recipe", json.dumps(ENDLESS), "--no-wait").stdout.strip()
    code, screen = interrupt_at_the_bar(on_terminal("jobs", job_id, "--wait"))
    assert (code, server.job({"id": job_id})["finished_at"]) == (130, None)
    assert "The job goes on" in screen
    assert "cancelled" in run("jobs", job_id, "--cancel").stdout
    assert "was cancelled" in run("jobs", job_id, "--wait", code=1).stderr


def test_decisions_are_declared_gated_and_explained(run, server):
    incomes = {"x": [row % 7 + row / 1000 for row in range(400)], "shop": ["old", "new"] * 200}
    incomes["y"] = ["<=50K" if x < 4 else ">50K" for x in incomes["x"]]
    model, data = unique("income"), server.upload(as_csv(**incomes))["id"]
    train = "train", data, "--target", "y", "--model", model, "--algorithm", "naive_bayes"
    shown = run(*train, "--cost", ">50K:<=50K=5", "--segment", "shop").stdout
    assert "mean cost of at most" in shown
    assert "error_bound" in shown
    assert "'<=50K'" in run(*train, "--recall", "0.8", "--positive-class", "<=50K").stdout
    assert "TRUE:PREDICTED" in run(*train, "--cost", "a=1", code=2).stderr

    assert "guarantee_too_weak" in run("promote", model, 1, "--max-cost", 0, code=1).stderr
    moved = run("promote", model, "latest", "--max-class-error", "<=50K=0.5", "--reason", "finds [bold]most")
    assert "points at version 2" in moved.stdout
    assert "finds [bold]most" in run("history", model).stdout

    flipped = incomes | {"x": [7.0005 - x for x in incomes["x"]]}
    server.run("/v1/evaluations", model=model, dataset=server.upload(as_csv(**flipped))["id"])
    assert "certificate_refuted" in run("models", model, 2).stderr


def test_the_options_of_a_fit_join_those_of_the_recipe(run):
    common = "train", PENGUINS, "--model", unique("fit"), "--weight", "year", "--json"
    recipe = "--recipe", '{"cv": null, "preprocessing": {"scale": "standard", "max_categories": 9}}'
    steps = "--target-transform", "log", "--target-encoding", "all", "--max-categories", 2
    mass = json.loads(run(*common, *recipe, *steps, "--target", "body_mass_g", "--algorithm", "ridge").stdout)["recipe"]
    assert (mass["weight"], mass["target_transform"]) == ("year", "log")
    assert mass["preprocessing"].items() >= {"scale": "standard", "target_encoding": "all", "max_categories": 2}.items()
    sex = run(*common, *recipe, "--target", "sex", "--algorithm", "svm", "--calibration", "isotonic")
    assert json.loads(sex.stdout)["recipe"]["calibration"] == "isotonic"


def test_a_monitor_is_started_labelled_stored_and_stopped(run, trained):
    model, head = unique("watched"), "".join(PENGUINS.read_text().splitlines(keepends=True)[:4])
    run("train", "penguins", "--model", model, "--target", "species", "--algorithm", "naive_bayes")
    assert "version 1: unrefuted. 0 rows logged" in run("monitor", model, "--set", "retention_days=90").stdout
    assert "kept for 90 days" in run("monitor", model, "--on").stderr
    ids = [row[0] for row in table(run("predict", model, "-", stdin=head))[1:]]
    labels = as_csv(id=[*ids, "stray"], label=["Adelie"] * 4)
    assert run("label", model, "-", stdin=labels).stdout == "4 accepted and 0 repeated; 1 have no logged row.\n"
    assert "3 rows" in run("monitor", model, "--store", unique("log")).stdout
    run("monitor", model, "--off")
    assert "[no_monitor]" in run("monitor", model, code=1).stderr


def test_drift_leaves_no_upload_behind_if_the_model_is_mistyped(run, server, trained):
    before = ok(server.get("/v1/datasets"))
    assert "[unknown_model]" in run("drift", "specie", PENGUINS, code=1).stderr
    assert ok(server.get("/v1/datasets")) == before
    assert "No column of these 344 rows differs" in run("drift", "species", "penguins").stdout
