"""The default run on simulated logs of awkward sizes: python -m benchmarks.scale PROJECT SHAPE... [-- uats options]"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil

from uats_pipeline import simulate_log
from uats_pipeline.evaluation.methods import RECOMMENDED, REFERENCE
from uats_pipeline.project.store.reports import load_evaluation
from uats_pipeline.project.store.stamps import Store

SHAPES = {
    "full": {"students": 118_971, "items": 27_613, "responses_per_student": 134, "skills": 60},
    "tenth": {"students": 11_897, "items": 27_613, "responses_per_student": 134, "skills": 60},
    "many_students": {"students": 1_000_000, "items": 30, "responses_per_student": None},
    "many_items": {"students": 300, "items": 20_000, "responses_per_student": 2000},
    "heavy_users": {"students": 3000, "items": 8000, "responses_per_student": 100, "activity_sd": 1.5},
}


def measure(project, shape, options):
    source = Path(project, f"{shape}.parquet")
    if not source.exists():
        # In a process of its own, whose memory is given back.
        if not os.fork():
            log = simulate_log(**SHAPES[shape], seed=3)
            source.parent.mkdir(parents=True, exist_ok=True)
            log.items.explode("skills").to_csv(source.with_suffix(".csv"), index=False)
            log.responses.to_parquet(source)
            os._exit(0)
        os.wait()
    start = time.perf_counter()
    arguments = ["run", source, "--items", source.with_suffix(".csv"), "--project", project, *options]
    run, peak = psutil.Popen([sys.executable, "-m", "uats_pipeline", *arguments], stdout=subprocess.DEVNULL), 0
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [run, *run.children()]))
        time.sleep(0.1)
    if run.returncode:
        sys.exit(f"{shape} failed")
    output = Path(project, "output", shape)
    tables = load_evaluation(Store(output).open("metrics"))
    aucs = [100 * tables.at_lengths(method, "auc")[-1].value for method in (REFERENCE, RECOMMENDED)]
    print(
        f"{shape}: {tables.run['statistics']['responses']:,} responses, {time.perf_counter() - start:.0f} s, "
        f"{peak / 2**30:.2f} GiB in all processes; AUC {aucs[0]:.2f} by 2PL + Fisher and {aucs[1]:.2f} recommended; "
        f"the report is {(output / 'evaluation.html').stat().st_size / 1e6:.1f} MB",
        flush=True,
    )


if __name__ == "__main__":
    project, *shapes = takewhile(lambda argument: argument != "--", sys.argv[1:])
    for shape in shapes:
        measure(project, shape, sys.argv[len(shapes) + 3 :])
