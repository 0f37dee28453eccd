"""Calibration on simulated adaptive, multistage and booklet logs: ``python -m benchmarks.designs``."""

import numpy as np

from tests.designs import DESIGNS, recovery
from uats_pipeline.models.registry import MODELS

_EXAMS_BY_STUDENTS = {300: 10, 1000: 5, 5000: 2}

if __name__ == "__main__":
    print("The mean slope over the true one, and the coverage of 95% intervals, by students:", *_EXAMS_BY_STUDENTS)
    for model in MODELS:
        for design in DESIGNS:
            means = [
                np.mean([recovery(model, design, students, seed) for seed in range(exams)], axis=0)
                for students, exams in _EXAMS_BY_STUDENTS.items()
            ]
            print(f"{model:10}{design:12}", *(f"{slope:6.2f} {coverage:6.1%}" for slope, coverage in means), flush=True)
