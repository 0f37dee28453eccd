"""Reading a simulated log of NIPS-EDU's size and layout, against a bare DuckDB copy of it to Parquet."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Each runs in a process of its own, so that its peak memory is its own.
WRITE = """
import numpy as np, pyarrow as pa, pyarrow.csv
from uats_pipeline import simulate_log
rows = simulate_log(students={students}, items=27_613, responses_per_student=134, activity_sd=0.8).responses
rng, count = np.random.default_rng(0), len(rows)
table = pa.table({{
    "QuestionId": rows["item_id"].str[1:].astype(int), "UserId": rows["student_id"].str[1:].astype(int),
    "AnswerId": rng.permutation(count), "IsCorrect": rows["correct"],
    "CorrectAnswer": rng.integers(1, 5, count), "AnswerValue": rng.integers(1, 5, count),
}})
pyarrow.csv.write_csv(table.take(rng.permutation(count)), "log.csv")
print(f"{{count:,}} rows")
"""
TIMED = "import time; {}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
WAYS = {
    "bare DuckDB copy": [
        "-c",
        TIMED.format("import duckdb", """duckdb.sql("COPY (FROM 'log.csv') TO 'copy.parquet'")"""),
    ],
    "Python, to Parquet": [
        "-c",
        TIMED.format(
            "from uats_pipeline import read_responses", "read_responses('log.csv').responses.to_parquet('ours.parquet')"
        ),
    ],
    "uats run, start to exit": ["-m", "uats_pipeline", "run", "log.csv", "--until", "responses"],
}


def measure(arguments, folder):
    shutil.rmtree(folder / "output", ignore_errors=True)  # Or else a repeat would find nothing to do.
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(printed)
    seconds = float(printed.split()[-1]) if arguments[0] == "-c" else time.perf_counter() - start
    return seconds, usage.ru_maxrss / 2**20


if __name__ == "__main__":
    for students in (11_897, 118_971):
        with tempfile.TemporaryDirectory() as name:
            subprocess.run([sys.executable, "-c", WRITE.format(students=students)], cwd=name, check=True)
            runs = [{way: measure(arguments, Path(name)) for way, arguments in WAYS.items()} for _ in range(3)]
        medians = {way: statistics.median(run[way][0] for run in runs) for way in WAYS}
        for way, seconds in medians.items():
            peak = max(run[way][1] for run in runs)
            print(f"  {way:26}{seconds:6.2f} s{seconds / medians['bare DuckDB copy']:6.1f}x{peak:6.2f} GiB", flush=True)
