"""The 3PL and a two-dimensional fit against R mirt's, on simulated data, by predicted probabilities.

Rotation makes loadings incomparable, so both banks predict each student's answers to the later items from
their answers to the earlier ones, by one exact sum over a grid.
"""

import subprocess
import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from benchmarks.peer_runs import RSCRIPT, SCRIPTS, python_peer, r_mirt, run_peer
from uats_pipeline import calibrate, read_responses

STUDENTS, ITEMS = 5000, 40


def predictions(answers, loadings, intercept, guessing):
    axis = np.linspace(-5, 5, 41)
    grid = np.stack(np.meshgrid(*[axis] * loadings.shape[1]), axis=-1).reshape(-1, loadings.shape[1])
    chance = guessing + (1 - guessing) * expit(grid @ loadings.T + intercept)
    seen, earlier = answers[:, : ITEMS // 2], chance[:, : ITEMS // 2]
    joint = seen @ np.log(earlier).T + (1 - seen) @ np.log1p(-earlier).T - (grid**2).sum(1) / 2
    return softmax(joint, axis=1) @ chance[:, ITEMS // 2 :]


def compare(title, truth, item_type, model, **structure):
    rng = np.random.default_rng(1)
    loadings, intercept, guessing = truth
    chance = guessing + (1 - guessing) * expit(rng.normal(size=(STUDENTS, loadings.shape[1])) @ loadings.T + intercept)
    answers = (rng.random(chance.shape) < chance).astype(int)
    log = read_responses(pd.DataFrame(answers, columns=[f"q{item:02}" for item in range(ITEMS)]))

    best, dimensions, fitted = predictions(answers, *truth), loadings.shape[1], {}
    peers = {"R mirt": r_mirt(item_type, dimensions), "Python mirt": python_peer("mirt", item_type, dimensions)}
    print(title)
    for name, command in (
        peers | ({"theta-irt": python_peer("theta-irt", item_type)} if dimensions == 1 else {})
    ).items():
        try:
            seconds, table = run_peer(command, log)
        except (FileNotFoundError, subprocess.TimeoutExpired) as failure:
            print(f"  {name} did not finish: {type(failure).__name__}")
            continue
        fitted[name] = predictions(answers, table.filter(regex=r"^a\d").to_numpy(), *table[["d", "g"]].to_numpy().T)
        print(f"  {name:16}{seconds:6.3f} s; from the truth: {np.abs(fitted[name] - best).mean():.4f}")
    for prior in (None, "estimated"):
        fit = partial(calibrate, log, model, prior=prior, device="cpu", **structure)
        weights, seconds = fit().weights, np.median(timeit.repeat(fit, number=1, repeat=5))
        parts = {name: value.double().numpy() for name, value in weights.items()}
        ours = predictions(answers, parts["loadings"], parts["intercept"], parts.get("guessing", 0))
        gap = np.abs(ours - fitted.get("R mirt", np.nan))
        print(
            f"  prior={prior!s:10}{seconds:6.3f} s; from R mirt: mean {gap.mean():.4f}, 99th percentile "
            f"{np.quantile(gap, 0.99):.4f}; from the truth: {np.abs(ours - best).mean():.4f}"
        )


def compare_anchored():
    """Twenty known items and twenty new ones, in a cohort of mean 0.5 and standard deviation 1.2."""
    rng = np.random.default_rng(2)
    slope, intercept, names = (
        rng.uniform(0.8, 2, ITEMS),
        rng.normal(0, 1, ITEMS),
        [f"q{item:02}" for item in range(ITEMS)],
    )

    def log_of(mean, sd, items):
        answers = rng.random((STUDENTS, ITEMS)) < expit(rng.normal(mean, sd, (STUDENTS, 1)) * slope + intercept)
        return read_responses(pd.DataFrame(answers.astype(int), columns=names).iloc[:, :items])

    first, later = log_of(0, 1, ITEMS // 2), log_of(0.5, 1.2, ITEMS)
    anchor = calibrate(first, prior=None, device="cpu")
    fit = partial(calibrate, later, anchor=anchor, prior=None, device="cpu")
    bank, seconds = fit(), np.median(timeit.repeat(fit, number=1, repeat=5))
    both = replace(
        later,
        responses=pd.concat([first.responses.assign(student_id="0" + first.responses["student_id"]), later.responses]),
    )
    print(f"Fixed-parameter calibration\n  {'uats-pipeline':16}{seconds:6.3f} s")
    try:
        seconds, table = run_peer([RSCRIPT, SCRIPTS / "fixed_calibration.R"], both)
    except (FileNotFoundError, subprocess.TimeoutExpired) as failure:
        print(f"  R mirt did not finish: {type(failure).__name__}")
        return
    theirs = np.c_[table["a1"], -table["d"] / table["a1"]]
    gap = np.abs(bank.parameters[["discrimination", "difficulty"]].to_numpy() - theirs)[ITEMS // 2 :]
    print(f"  {'R mirt':16}{seconds:6.3f} s")
    print(f"  the new items' discrimination and difficulty differ by at most {gap.max(0).round(4)}")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    slopes, intercepts = rng.uniform(1, 2, (ITEMS, 1)), rng.normal(-0.2, 1, ITEMS)
    compare("3PL", (slopes, intercepts, rng.uniform(0.1, 0.3, ITEMS)), "3PL", "3pl")
    two = np.hstack([slopes * 0.8, rng.normal(0, 0.7, (ITEMS, 1))])
    compare("Two dimensions", (two, intercepts, 0), "2PL", "mirt", dimensions=2)
    compare_anchored()
