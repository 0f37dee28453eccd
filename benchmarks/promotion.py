"""How often a retrain is refused, and why: ``python -m benchmarks.promotion [TRIALS]``.

Each trial is a simulated exam of 40 to 60 items, with a first release from 600 students and then 600 more.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.designs import Exam
from tests.helpers import declare, run_steps
from tests.programme import DAMAGES, QUICK, cohort_log, sittings
from uats_pipeline import load_release
from uats_pipeline.release.shelf import Shelf

_STUDENTS = 600
_SETTINGS = QUICK | {"selectors": ["fisher", "uats"], "mastery": {"max_questions": 3}}


def main(trials: int) -> None:
    refused, explained = Counter(), Counter()
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        exam = Exam.draw(rng, int(rng.integers(40, 61)), guessing=0.2 * (trial % 2))
        with TemporaryDirectory() as scratch:
            first, later = Path(scratch, "first"), exam.answers(rng, rng.normal(rng.uniform(-0.3, 0.5), 1, _STUDENTS))
            declare(first, cohort_log(exam.answers(rng, rng.normal(size=_STUDENTS)), "a"), **_SETTINGS)
            run_steps(first)
            cases = {
                "healthy, the fixed form": (cohort_log(later, "b"), ""),
                "healthy, its own sittings": (sittings(load_release(first / "output/exam"), later, "b"), ""),
            }
            cases |= {name: (cohort_log(spoil(rng, later), "b"), words) for name, (spoil, words) in DAMAGES.items()}
            sat = cases["healthy, its own sittings"][0]
            cases["its own sittings, shuffled"] = sat.assign(correct=rng.permutation(sat["correct"])), "shuffled"
            for number, (name, (log, words)) in enumerate(cases.items()):
                folder = shutil.copytree(first, Path(scratch, str(number)))
                declare(folder, log, **_SETTINGS)
                run_steps(folder)
                shelf = Shelf(folder / "output/exam")
                failed = [
                    check["message"] for check in shelf.decision(shelf.names()[-1])["checks"] if not check["passed"]
                ]
                refused[name] += bool(failed)
                explained[name] += bool(words) and words in " ".join(failed)
                if bool(failed) != bool(words) or words not in " ".join(failed):
                    print(f"trial {trial}, {name}: {' '.join(failed) or 'promoted'}", flush=True)
    for name, count in refused.items():
        print(f"{name:32} refused {count} of {trials}, for the true reason {explained[name]}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
