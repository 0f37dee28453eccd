"""Simulated marks, drawn from the textbook formulas with none of the product's code."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from uats_pipeline import read_responses


def category_chances(kind, slope, steps, ability):
    """(students, categories) for one item."""
    logits = slope * (np.asarray(ability, dtype=float)[:, None] - np.asarray(steps, dtype=float))
    none, everyone = np.zeros((len(logits), 1)), np.ones((len(logits), 1))
    if kind == "gpcm":
        return softmax(np.c_[none, logits.cumsum(1)], axis=1)
    reached = expit(logits) if kind == "grm" else expit(logits).cumprod(1)
    return -np.diff(np.c_[everyone, reached, none])


@dataclass
class MarkedExam:
    kind: str
    slopes: np.ndarray
    steps: list

    @classmethod
    def of(cls, maxima, kind="gpcm", seed=0):
        rng = np.random.default_rng(seed)
        steps = [rng.normal(0, 0.6) + np.linspace(-1, 1, most + 2)[1:-1] * 1.5 for most in maxima]
        return cls(kind, rng.lognormal(0.1, 0.25, len(maxima)), steps)

    @property
    def ids(self):
        return [f"q{number:02}" for number in range(len(self.slopes))]

    def marks(self, abilities, seed=0):
        """Students x items."""
        rng, columns = np.random.default_rng([seed, 1]), []
        for slope, steps in zip(self.slopes, self.steps, strict=True):
            chances = category_chances(self.kind, slope, steps, abilities)
            columns.append((rng.random(len(chances))[:, None] > chances.cumsum(1)[:, :-1]).sum(1))
        return np.stack(columns, axis=1)

    def rows(self, marks, prefix="s"):
        """A long log. NaN is no answer."""
        student, item = np.nonzero(~np.isnan(marks))
        ids = {"student_id": [f"{prefix}{index:05}" for index in student], "item_id": np.array(self.ids)[item]}
        maxima = np.array([len(steps) for steps in self.steps])
        return pd.DataFrame(ids | {"score": marks[student, item], "max_score": maxima[item]})

    def log(self, students, seed=0, mean=0.0, **reading):
        abilities = np.random.default_rng([seed, 2]).normal(mean, 1, students)
        return read_responses(self.rows(self.marks(abilities, seed), f"s{seed}_"), **reading)
