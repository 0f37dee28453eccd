"""Fit with a Python peer: fit.py PEER ITEM_TYPE DIMENSIONS ANSWERS_CSV RESULT_CSV."""

import sys
import time

import numpy as np

peer, item_type, dimensions, answers_path, result_path = sys.argv[1:]
answers, dimensions = np.genfromtxt(answers_path, delimiter=","), int(dimensions)

if peer == "theta-irt":
    import theta

    def fit():
        model = theta.fit(answers, item_type)
        return np.asarray(model.a)[:, None], np.asarray(model.b), np.asarray(model.c if item_type == "3PL" else 0.0)

    fit()  # The first call compiles.
else:
    import mirt

    coded = np.nan_to_num(answers, nan=-1).astype(int)

    def fit():
        found = mirt.fit_mirt(coded, item_type, n_factors=dimensions, compute_standard_errors=False).model.parameters
        return (
            np.reshape(found["discrimination"], (-1, dimensions)),
            np.ravel(found["difficulty"]) if "difficulty" in found else np.nan,
            found.get("guessing", 0.0),
        )


timings = []
while len(timings) < 5 and sum(timings) < 10:
    start = time.perf_counter()
    slopes, difficulty, guessing = fit()
    timings.append(time.perf_counter() - start)
header = ",".join([*(f"a{number + 1}" for number in range(dimensions)), "d", "g"])
table = np.c_[slopes, -slopes.sum(1) * difficulty, np.broadcast_to(guessing, len(slopes))]
np.savetxt(result_path, table, delimiter=",", header=header, comments="")
print(np.median(timings))
