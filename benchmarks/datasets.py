"""The default five-fold run on each source: python -m benchmarks.datasets PROJECT SOURCE... [-- uats options]"""

import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path

from uats_pipeline.evaluation.methods import RECOMMENDED, REFERENCE
from uats_pipeline.project.store import Store
from uats_pipeline.project.stored_reports import load_evaluation
from uats_pipeline.reports.wording import figure, length, length_span, method_name, span

RANDOM, UATS = (REFERENCE._replace(selector=name) for name in ("random", "uats"))


def measure(project, source, options):
    name, start = Path(source).stem, time.perf_counter()
    command = [sys.executable, "-m", "uats_pipeline", "run", source, "--project", project, *options]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    tables = load_evaluation(Store(Path(project, "output", name)).open("metrics"))
    print(f"{name}: {time.perf_counter() - start:.0f} s, AUC after {tables.lengths}")
    for method in (RANDOM, REFERENCE, RECOMMENDED):
        print(f"  {method_name(method):26}", *(figure(auc.value, "auc") for auc in tables.at_lengths(method, "auc")))
    for method, baseline in ((REFERENCE, RANDOM), (UATS, REFERENCE), (RECOMMENDED, REFERENCE)):
        gaps = [
            f"{figure(gap.value, 'auc')} ({span(gap, 'auc')})" for gap in tables.at_lengths(method, "auc", baseline)
        ]
        print(f"  {method_name(method)} less {method_name(baseline)}:", "; ".join(gaps))
    for step, method, _ in tables.steps:
        match = tables.match(method)
        print(f"  to match after {step.lower()}: {length(match.value)} ({length_span(match)})")
    print(f"  coverage on simulated students: {tables.recovery['coverage'].iloc[-1]:.1%}", flush=True)


if __name__ == "__main__":
    project, *sources = takewhile(lambda argument: argument != "--", sys.argv[1:])
    for source in sources:
        measure(project, source, sys.argv[len(sources) + 3 :])
