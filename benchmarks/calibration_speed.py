"""2PL calibration against its peers, on simulated data, with each one's recovery of the truth."""

import subprocess
import timeit

import numpy as np

from benchmarks.peer_runs import TIME_LIMIT_S, python_peer, r_mirt, run_peer
from uats_pipeline import calibrate, simulate_log

SHAPES = {"20,000 x 100, complete": (20_000, 100, None), "5,000 x 950, 30% answered": (5_000, 950, 285)}
PEERS = {"theta-irt (warm)": python_peer("theta-irt"), "Python mirt": python_peer("mirt"), "R mirt": r_mirt()}


def row(name, seconds, ours, discrimination, difficulty, truth):
    errors = [discrimination - truth["discrimination"], difficulty - truth["difficulty"]]
    rmse = " ".join(f"{np.sqrt(np.mean(error**2)):8.4f}" for error in errors)
    print(f"  {name:20}{seconds:8.3f} s{seconds / ours:8.1f}x {rmse}", flush=True)


def measure(students, items, responses_per_student):
    plain = dict.fromkeys(["skill_sd", "popularity_sd", "activity_sd", "group_gap"], 0)
    log = simulate_log(students=students, items=items, responses_per_student=responses_per_student, seed=7, **plain)
    table = calibrate(log, device="cpu").parameters
    ours = np.median(timeit.repeat(lambda: calibrate(log, device="cpu"), number=1, repeat=5))
    row("uats-pipeline", ours, ours, table["discrimination"], table["difficulty"], log.true_items)
    for name, command in PEERS.items():
        try:
            seconds, fitted = run_peer(command, log)
            row(name, seconds, ours, fitted["a1"], -fitted["d"] / fitted["a1"], log.true_items)
        except subprocess.TimeoutExpired:
            print(f"  {name:20} stopped after {TIME_LIMIT_S} s", flush=True)
        except FileNotFoundError as absence:
            print(f"  {name:20} not run: {absence}")


if __name__ == "__main__":
    for title, shape in SHAPES.items():
        print(f"{title:28}time   ratio   RMSE a   RMSE b")
        measure(*shape)
