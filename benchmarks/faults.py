"""Kills the API, the worker and fits' children under load, and counts what was lost, doubled or damaged.

    python -m benchmarks.faults [--kills 200] [--seed 0]

Run it from the top of a checkout: it drives real processes with the tests' harness.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.service.crew import Crew
from tests.service.harness import Site
from tests.service.storm import storm

# A restart takes seconds, and replacing a child milliseconds.
_RESTART_SHARE = 0.075


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--clients", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options, started = parser.parse_args(), time.monotonic()
    restarts = max(1, round(options.kills * _RESTART_SHARE))
    children = max(0, options.kills - 2 * restarts)
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        crew = Crew(site)
        crew.worker = crew.hire()
        tally = storm(
            crew, apis=restarts, workers=restarts, children=children, clients=options.clients, seed=options.seed
        )
    failures = {name: count for name, count in tally.items() if name.startswith("failed")}
    figures = {
        "Kills of the API, the worker, a child": f"{restarts}, {restarts}, {children}",
        "Datasets, jobs, versions acknowledged": f"{tally['datasets']}, {tally['jobs']}, {tally['versions']}",
        "Attempts repeated": tally["retries"],
        "Jobs that failed after three deaths of their own child": failures.pop("failed as crashed", 0),
        "Jobs that failed otherwise": sum(failures.values()),
        "Lost": tally["lost"],
        "Doubled": tally["doubled"],
        "Damaged": tally["damaged"],
        "Seconds": round(time.monotonic() - started),
    }
    print("| | |\n|---|---|", *(f"| {name} | {value} |" for name, value in figures.items()), sep="\n")
    return int(bool(tally["lost"] or tally["doubled"] or tally["damaged"] or failures))


if __name__ == "__main__":
    sys.exit(main())
