"""A peer's Fisher tests of 20: administer.py WAY ARRAYS_NPZ. Prints the seconds per test or step, and the RMSE."""

import sys
import time

import numpy as np

way, arrays = sys.argv[1], np.load(sys.argv[2])
a, b, abilities = arrays["a"], arrays["b"], arrays["abilities"]

if way == "catsim":
    from catsim.estimation import NumericalSearchEstimator
    from catsim.initialization import FixedPointInitializer
    from catsim.selection import MaxInfoSelector
    from catsim.simulation import Simulator
    from catsim.stopping import MinErrorStopper

    abilities = abilities[:300]
    simulator = Simulator(np.c_[a, b, 0 * a, 0 * a + 1], abilities)
    start = time.perf_counter()
    simulator.simulate(
        FixedPointInitializer(0), MaxInfoSelector(), NumericalSearchEstimator(), MinErrorStopper(1e-6, max_items=20)
    )
    seconds, estimates = (time.perf_counter() - start) / len(abilities), simulator.latest_estimations
else:
    from mirt.cat import CATEngine
    from mirt.models import TwoParameterLogistic

    model = TwoParameterLogistic(len(a))
    model.set_parameters(discrimination=a, difficulty=b)
    model._is_fitted = True
    engine, timings, estimates = CATEngine(model, se_threshold=1e-6, max_items=20, seed=0), [], []
    if way == "mirt-batch":
        for _ in range(3):
            start = time.perf_counter()
            estimates = [result.theta for result in engine.run_batch_simulation(abilities)]
            timings.append((time.perf_counter() - start) / len(abilities))
    else:
        rng = np.random.default_rng(0)
        for ability in abilities:
            answers = (rng.logistic(size=len(a)) < a * (ability - b)).astype(int).tolist()
            engine.reset()
            for _ in range(20):
                start = time.perf_counter()
                state = engine.administer_item(answers[engine.select_next_item()])
                timings.append(time.perf_counter() - start)
            estimates.append(state.theta)
    seconds = np.median(timings)
print(seconds, np.sqrt(np.mean((np.ravel(estimates) - abilities) ** 2)))
