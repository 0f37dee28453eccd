"""Partial credit and the item analysis, on simulated data: speed, agreement with R mirt, coverage and false alarms."""

import subprocess
import timeit
from functools import partial

import numpy as np

from benchmarks.peer_runs import RSCRIPT, SCRIPTS, python_peer, r_mirt, run_peer
from tests.marks import MarkedExam
from uats_pipeline import calibrate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.bank_review import review_bank
from uats_pipeline.review.groups import reportable_groups

MAXIMA = [1] * 10 + [2, 3, 4] * 5


def steps_of(table, suffix=""):
    steps = table.filter(regex=rf"^step_\d+{suffix}$").fillna({f"step_1{suffix}": table[f"difficulty{suffix}"]})
    return steps.to_numpy()[steps.notna()]


def reviewed(log, **options):
    return review_bank(ResponseMatrix.from_log(log), calibrate(log, **options), reportable_groups(log.responses))


def speed():
    exam = MarkedExam.of([4] * 60)
    log = exam.log(20_000)
    fit = partial(calibrate, log, device="cpu")
    slopes, ours = fit().parameters["discrimination"], np.median(timeit.repeat(fit, number=1, repeat=5))
    print("GPCM, 20,000 x 60 with five categories: time, ratio, RMSE of the slopes")

    def row(name, seconds, slopes):
        print(f"  {name:16}{seconds:8.3f} s{seconds / ours:8.1f}x {np.sqrt(np.mean((slopes - exam.slopes) ** 2)):8.4f}")

    row("uats-pipeline", ours, slopes)
    for name, command in {"Python mirt": python_peer("mirt", "GPCM"), "R mirt": r_mirt("gpcm")}.items():
        try:
            seconds, table = run_peer(command, log)
            row(name, seconds, table["a1"])
        except (FileNotFoundError, subprocess.TimeoutExpired) as failure:
            print(f"  {name} did not finish: {type(failure).__name__}")


def agreement():
    log = MarkedExam.of(MAXIMA, "grm").log(2000)
    graded, review = calibrate(log, "grm", prior=None).parameters, reviewed(log, prior=None)
    items = review.bank_review.sort_values("item_id")
    ours = {
        "grm_slope": graded["discrimination"],
        "grm_step": steps_of(graded),
        "mean_mark": items["proportion_correct"] * items["max_score"],
        "q3": review.item_pairs.sort_values(["item_id", "other_item_id"])["q3"],
    }
    ours |= dict(items[["item_rest", "infit", "outfit"]]) | dict(
        review.test_statistics[["alpha", "marginal_reliability"]]
    )
    try:
        _, theirs = run_peer([RSCRIPT, SCRIPTS / "item_analysis.R"], log)
    except (FileNotFoundError, subprocess.TimeoutExpired) as failure:
        print(f"R mirt did not finish: {type(failure).__name__}")
        return
    print("The largest difference from R mirt, 2,000 x 25")
    for name, values in ours.items():
        print(f"  {name:22}{np.abs(np.asarray(values) - theirs['values'][theirs['ind'] == name].to_numpy()).max():.4f}")


def coverage():
    print("Coverage of 95% intervals for items with partial credit, in 40 exams: slopes, steps")
    for model, kind, options in (("2pl", "gpcm", {}), ("grm", "grm", {}), ("mirt", "sequential", {"dimensions": 1})):
        for students in (300, 2000):
            slopes, steps = [], []
            for seed in range(40):
                exam = MarkedExam.of(MAXIMA, kind, seed)
                table = calibrate(exam.log(students, seed), model, **options).parameters
                # An item whose rare categories were merged has other steps than the true ones.
                is_whole = table.filter(regex=r"^step_\d+$").count(axis=1) == MAXIMA
                table = table[is_whole]
                slopes += list((table["discrimination"] - exam.slopes[is_whole]) / table["discrimination_se"])
                truth = np.concatenate([exam.steps[item] for item in table.index])
                steps += list((steps_of(table) - truth) / steps_of(table, "_se"))
            print(f"  {model:5}{students:6}", *(f"{np.mean(np.abs(each) < 1.96):.1%}" for each in (slopes, steps)))


def false_alarms():
    print("In 20 sound exams: those with a second dimension, those with a dependent pair, and unusual students")
    for students in (150, 2000):
        reviews = [reviewed(MarkedExam.of(MAXIMA, seed=seed).log(students, seed)) for seed in range(20)]
        dimensions = sum(each.test_statistics["dimensions"].item() > 1 for each in reviews)
        pairs = sum(each.item_pairs["dependent"].any() for each in reviews)
        print(f"  {students:6}", dimensions, pairs, f"{np.mean([each.students['unusual'] for each in reviews]):.2%}")


if __name__ == "__main__":
    for part in (speed, agreement, coverage, false_alarms):
        part()
