"""Whole uploads over HTTP, stored and profiled, against pandas merely reading the file. Arguments choose rows."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import duration, figure, hardware, print_table
from benchmarks.running import Service, fresh_service, peak_memory

_MB = 10**6
_SAMPLE_ROWS = 2000
_ROUNDS = 7
# After it has answered, the server deletes its scratch files.
_SETTLE_SECONDS = 0.1


def _numbers(rows: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).standard_normal((rows, 20)).round(6)).add_prefix("x")


def _mixed(rows: int) -> pd.DataFrame:
    """Like a business export: a key, dates, categories, counts, and amounts with gaps."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "order": np.char.add("A-", rng.permutation(rows).astype(str)),
            "day": (np.datetime64("2020-01-01") + rng.integers(0, 1500, rows)).astype(str),
            **{f"kind{index}": rng.choice(["north", "south", "east", "far west"], rows) for index in range(4)},
            **{f"count{index}": rng.integers(0, 5000, rows) for index in range(4)},
            **{
                f"amount{index}": np.where(rng.random(rows) < 0.05, np.nan, rng.gamma(2, 80, rows).round(2))
                for index in range(6)
            },
        }
    )


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))


_FORMATS: dict[str, tuple[Callable[[pd.DataFrame, Path], object], Callable[[Path], object]]] = {
    "csv": (_write_csv, partial(pd.read_csv, engine="pyarrow")),
    "json": (lambda table, path: table.to_json(path, orient="records"), pd.read_json),
    "xlsx": (lambda table, path: table.to_excel(path, index=False), partial(pd.read_excel, engine="calamine")),
}
_CASES = [
    *(("csv", _numbers, size) for size in (10, 100, 1000)),
    *(("csv", _mixed, size) for size in (10, 100, 1000)),
    *(("json", _mixed, size) for size in (10, 100)),
    *(("xlsx", _mixed, size) for size in (1, 5)),
]


def _upload(service: Service, path: Path) -> None:
    """With its length declared, as curl sends a file."""
    with path.open("rb") as file:
        pieces, length = iter(partial(file.read, 1 << 20), b""), {"Content-Length": str(path.stat().st_size)}
        service.post("/v1/datasets", content=pieces, headers=length).raise_for_status()


def _rows(service: Service, folder: Path, words: list[str]) -> Iterator[list[str]]:
    for extension, make_table, megabytes in _CASES:
        name = f"{megabytes:,} MB of {extension}, {make_table.__name__.lstrip('_')}"
        if words and not any(word in name for word in words):
            continue
        (write, read), path = _FORMATS[extension], folder / f"table.{extension}"
        write(make_table(_SAMPLE_ROWS), path)
        write(make_table(megabytes * _MB * _SAMPLE_ROWS // path.stat().st_size), path)
        # Sampling the server's memory takes a part of the cores, so it has rounds of its own.
        ours, theirs = list[float](), list[float]()
        rounds = 1 if megabytes >= 1000 else _ROUNDS
        peak = max(peak_memory(service, partial(_upload, service, path))[1] for _ in range(1 + rounds // 2))
        read(path)  # pandas' first read of a size takes up to twice as long as its later ones
        for _ in range(rounds):
            for times, run in (ours, partial(_upload, service, path)), (theirs, partial(read, path)):
                time.sleep(_SETTLE_SECONDS)
                started = time.perf_counter()
                run()
                times.append(time.perf_counter() - started)
        seconds = statistics.median(ours)
        yield [
            name,
            duration(seconds),
            figure(seconds / statistics.median(theirs)),
            figure(peak / path.stat().st_size),
        ]


if __name__ == "__main__":
    print(hardware(), end="\n\n")
    with fresh_service() as running, tempfile.TemporaryDirectory() as scratch:
        header = ["File", "Upload", "Over pandas' time", "Peak memory over the file's size"]
        print_table(header, _rows(running, Path(scratch), sys.argv[1:]))
