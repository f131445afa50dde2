import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from typer.testing import CliRunner

import boundwise
from boundwise import ApiError, Client
from boundwise.cli import app, prediction_tables
from tests.service.harness import PENGUINS, as_csv, unique

BIRDS = pd.read_csv(PENGUINS)
ODD = [{"island": "Nowhere", "bill_length_mm": 470.0, "bill_depth_mm": None, "flipper_length_mm": "190"}]
FEATURES = list(ODD[0])
RECIPES = {
    "classifier": {"target": "species", "algorithm": "logistic_regression", "features": FEATURES},
    "regressor": {"target": "body_mass_g", "algorithm": "decision_tree", "features": FEATURES},
    "both": {"target": ["species", "body_mass_g"], "algorithm": "mlp", "features": FEATURES},
    "clusters": {"algorithm": "kmeans", "features": FEATURES[1:]},
}


@pytest.fixture(scope="module")
def client(api):
    with Client(str(api.base_url)) as client:
        yield client


@pytest.fixture(scope="module")
def exports(api, penguins, client, tmp_path_factory):
    """Each recipe's model name and export."""
    folder, names = tmp_path_factory.mktemp("exports"), {kind: unique(kind) for kind in RECIPES}
    for kind, name in names.items():
        api.train(penguins, name, cv=None, **RECIPES[kind])
    return {kind: (name, client.export_version(name, 1, folder / f"{kind}.npz")) for kind, name in names.items()}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("classifier", {"probabilities": True, "scores": True, "coverage": 0.9, "reasons": 2, "max_error": None}),
        ("regressor", {"coverage": 0.8, "explain": True}),
        ("both", {"probabilities": True, "coverage": 0.8}),
        ("clusters", {}),
    ],
)
def test_it_answers_as_the_client_does(client, exports, kind, options):
    name, path = exports[kind]
    loaded = boundwise.load(path)
    assert loaded.version == client.version(name, 1)
    for rows in ODD, ODD[0], BIRDS.head(20), BIRDS.head(3).to_csv(index=False, sep=";").encode("utf-16"), PENGUINS:
        here, there = loaded.predict(rows, **options), client.predict(name, rows, **options)
        assert type(here) is type(there)
        assert rounded(here) == rounded(there)


def rounded(answer):
    """BLAS may round a row otherwise in a block of another size."""
    return json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 7))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([{"island": "Dream"}], {}),
        ([ODD[0] | {"bill_length_mm": "long"}], {}),
        ([], {}),
        (b"PK\x03\x04", {}),
        (ODD, {"coverage": 2}),
        (ODD, {"probabilites": True}),
        (ODD, {"probabilities": True}),
    ],
)
def test_it_refuses_as_the_client_does(client, exports, rows, options):
    name, path = exports["regressor"]
    with pytest.raises(ApiError) as here:
        boundwise.load(path.read_bytes()).predict(rows, **options)
    with pytest.raises(ApiError) as there:
        client.predict(name, rows, **options)
    assert vars(here.value) == vars(there.value)


def test_threads_keep_their_warnings_apart(exports):
    loaded, batches = boundwise.load(exports["classifier"][1]), [ODD, BIRDS.head(2)] * 20
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(loaded.predict, batches)) == list(map(loaded.predict, batches))


def test_a_damaged_file_is_refused_with_the_cause(exports):
    data = exports["classifier"][1].read_bytes()
    for damaged in data[:-100], b"", PENGUINS.read_bytes():
        with pytest.raises(ApiError, match=r"cannot be loaded: it is cut short.*\[invalid_model_file\]"):
            boundwise.load(damaged)


def test_a_program_needs_no_server_and_is_told_if_it_hides_our_packages(exports, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)  # which a pool in an earlier test has set
    program = f"import boundwise; print(boundwise.load({str(exports['classifier'][1])!r}).predict({ODD}).version)"
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1\n"
    assert not list(tmp_path.iterdir())
    (tmp_path / "service.py").touch()
    assert (
        "service.py hides Boundwise's" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )


def command(*arguments, code=0, stdin=None, url="http://127.0.0.1:1"):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], stdin, {"BOUNDWISE_URL": url})
    assert result.exit_code == code, result.output
    return result


def frame(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("kind", "suffix", "options"),
    [
        ("classifier", "csv", "--probabilities --coverage 0.9 --reasons 1"),
        ("classifier", "csv", "--probabilities --with-inputs"),
        ("both", "csv", "--coverage 0.8"),
        ("both", "parquet", "--coverage 0.8"),
        ("regressor", "xlsx", "--with-inputs"),
    ],
)
def test_the_command_writes_what_it_would_through_a_server(client, exports, tmp_path, kind, suffix, options):
    (name, path), file = exports[kind], tmp_path / f"birds.{suffix}"
    birds = BIRDS.head(30).assign(prediction="taken")
    {"csv": birds.to_csv, "parquet": birds.to_parquet, "xlsx": birds.to_excel}[suffix](file, index=False)
    here, there = (
        command("--export", path, file, *options.split()),
        command(name, file, *options.split(), url=client.url),
    )
    assert len(frame(here)) == 30
    pd.testing.assert_frame_equal(frame(here), frame(there))


def test_the_command_reads_a_large_file_as_it_does_a_small_one(exports, monkeypatch):
    arguments = "--export", exports["classifier"][1], "-", "--probabilities"
    rows = as_csv(**{name: [value] for name, value in ODD[0].items()})
    small = command(*arguments, stdin=rows)
    monkeypatch.setattr(prediction_tables, "_REQUEST_BYTES", 10)
    large = command(*arguments, stdin=rows)
    pd.testing.assert_frame_equal(frame(small), frame(large))
    assert "[unseen_category]" in small.stderr
    assert "[unseen_category]" in large.stderr


def test_the_command_names_what_is_wrong(exports):
    path = exports["classifier"][1]
    assert "No such file" in command("--export", "nowhere.npz", PENGUINS, code=1).stderr
    assert "[invalid_model_file]" in command("--export", PENGUINS, PENGUINS, code=1).stderr
    assert "[absent_column]" in command("--export", path, "-", "--with-inputs", stdin="a,b\n1,2\n", code=1).stderr
    for arguments in [PENGUINS], ["--export", path, "model", PENGUINS], ["--export", path, PENGUINS, "--version", 2]:
        assert "Give MODEL FILE" in command(*arguments, code=2).stderr
