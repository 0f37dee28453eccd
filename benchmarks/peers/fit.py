"""Fit a 2PL with a Python peer: fit.py PEER ANSWERS_CSV RESULT_CSV. It runs in the peers' own environment."""

import sys
import time

import numpy as np

peer, answers_path, result_path = sys.argv[1:]
answers = np.genfromtxt(answers_path, delimiter=",")

if peer == "theta-irt":
    import theta

    def fit():
        model = theta.fit(answers, "2PL")
        return np.asarray(model.a), np.asarray(model.b)

    fit()  # The first call compiles.
else:
    import mirt

    coded = np.nan_to_num(answers, nan=-1).astype(int)

    def fit():
        parameters = mirt.fit_mirt(coded, "2PL", compute_standard_errors=False).model.parameters
        return np.ravel(parameters["discrimination"]), np.ravel(parameters["difficulty"])


timings = []
while len(timings) < 5 and sum(timings) < 10:
    start = time.perf_counter()
    slope, difficulty = fit()
    timings.append(time.perf_counter() - start)
np.savetxt(result_path, np.c_[slope, -slope * difficulty], delimiter=",", header="a1,d", comments="")
print(np.median(timings))
