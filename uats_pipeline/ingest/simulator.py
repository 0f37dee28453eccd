"""Simulated response logs with known truth: the demo, the tests' fixture and the benchmarks' source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.log import (
    AUDIT_COLUMNS,
    RESPONSE_SCHEMA,
    SET_ASIDE_COLUMNS,
    SOURCE_COLUMNS,
    ResponseLog,
    no_options,
)

MAX_RESPONSES = 200_000_000
SIMULATED = "simulated data"


@dataclass(frozen=True)
class Population:
    """What to simulate.

    Attributes:
        responses_per_student: The mean, or None for every student to answer every item.
        skill_sd: How far a student's ability in a skill strays from their general ability. 0 is a pure 2PL.
        popularity_sd: Spread of the log of an item's chance to be shown.
        activity_sd: Spread of the log of a student's number of responses.
        group_gap: How far group B's mean ability lies above group A's, in standard deviations.
    """

    students: int = 1000
    items: int = 300
    skills: int = 6
    responses_per_student: int | None = 80
    skill_sd: float = 0.7
    popularity_sd: float = 0.6
    activity_sd: float = 0.3
    group_gap: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        per_student = self.items if self.responses_per_student is None else self.responses_per_student
        if min(self.students, self.items, self.skills, per_student) < 1:
            raise UatsError("students, items, skills and responses_per_student must each be at least 1.")
        if min(self.skill_sd, self.popularity_sd, self.activity_sd, self.seed) < 0 or abs(self.group_gap) >= 2:
            raise UatsError("Spreads and the seed cannot be negative, and group_gap lies between -2 and 2.")
        if max(self.students * max(min(per_student, self.items), self.skills), self.items) > MAX_RESPONSES:
            raise UatsError(f"That is more than the limit of {MAX_RESPONSES:,} simulated responses.")


@dataclass(frozen=True)
class SimulatedLog(ResponseLog):
    """A log with the truth behind it.

    Attributes:
        true_items: `item_id`, `discrimination`, `difficulty`, `skill`.
        true_students: `student_id`, `ability` (standard normal overall), `group`.
        true_skill_abilities: (students, skills).
    """

    true_items: pd.DataFrame
    true_students: pd.DataFrame
    true_skill_abilities: np.ndarray


def simulate_log(population: Population | None = None, **changes: float | None) -> SimulatedLog:
    """Draw a log from `population`, or from the demo's with some fields changed.

    A response is right with probability ``sigmoid(a (theta_skill - b))``. Its time is lognormal, from the
    item's time intensity and the student's speed. Time and memory follow the number of responses.

    Args:
        changes: Fields of `Population`, such as `students`, `items`, `skills`, `responses_per_student` and `seed`.

    Returns:
        A log as `read_responses` gives one, with `true_items`, `true_students` and `true_skill_abilities` too.

    Example:
        >>> simulate_log(students=500, items=40, responses_per_student=None).responses.to_csv("answers.csv")
    """
    spec = Population(**{**vars(population or Population()), **changes})
    rng = np.random.default_rng(spec.seed)

    discrimination = rng.lognormal(0.1, 0.3, spec.items)
    difficulty = rng.normal(0.0, 1.0, spec.items)
    skill = rng.permutation(spec.items) % spec.skills
    log_seconds = rng.normal(3.2, 0.4, spec.items) + 0.15 * difficulty

    group = rng.integers(0, 2, spec.students)
    ability = rng.normal(spec.group_gap * (group - 0.5), np.sqrt(1 - spec.group_gap**2 / 4))
    skill_ability = ability[:, None] + rng.normal(0.0, spec.skill_sd, (spec.students, spec.skills))
    speed = 0.1 * ability + rng.normal(0.0, 0.25, spec.students)

    student, item, order = _draw_encounters(spec, rng)
    chance = expit(discrimination[item] * (skill_ability[student, skill[item]] - difficulty[item]))
    correct = rng.random(len(item)) < chance
    seconds = np.round(rng.lognormal(log_seconds[item] - speed[student], 0.45), 2)

    student_ids, item_ids = _ids("s", spec.students), _ids("q", spec.items)
    skill_names = _ids("skill_", spec.skills).take(skill)
    groups = pa.array(["A", "B"]).take(group)
    columns = [student_ids.take(student), item_ids.take(item), correct.astype(np.int8), seconds, order]
    columns += [groups.take(student), correct.astype(float), np.ones(len(item))]
    return SimulatedLog(
        responses=pa.table(columns, schema=pa.schema(list(RESPONSE_SCHEMA)[:-1]))
        .to_pandas()
        .assign(option=no_options(len(item))),
        items=pd.DataFrame({"item_id": item_ids.to_pandas(), "skills": [[name] for name in skill_names.to_pylist()]}),
        **simulated_origin(len(item), f"seed {spec.seed}"),
        true_items=pa.table(
            {"item_id": item_ids, "discrimination": discrimination, "difficulty": difficulty, "skill": skill}
        ).to_pandas(),
        true_students=pa.table({"student_id": student_ids, "ability": ability, "group": groups}).to_pandas(),
        true_skill_abilities=skill_ability,
    )


def simulated_origin(responses: int, remarks: str) -> dict[str, pd.DataFrame]:
    """The `audit`, `set_aside` and `sources` of a simulated log."""
    return {
        "audit": pd.DataFrame([(kind, "", responses, "") for kind in ("read", "kept")], columns=AUDIT_COLUMNS),
        "set_aside": pd.DataFrame(columns=SET_ASIDE_COLUMNS, dtype=str).astype({"row": int}),
        "sources": pd.DataFrame([("simulator", SIMULATED, "", remarks, "")], columns=SOURCE_COLUMNS),
    }


def _draw_encounters(spec: Population, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Student, item and position in the student's sequence, sorted by student and item."""
    if spec.responses_per_student is None:
        student, item = np.divmod(np.arange(spec.students * spec.items), spec.items)
    else:
        activity = rng.lognormal(-(spec.activity_sd**2) / 2, spec.activity_sd, spec.students)
        counts = np.clip(np.round(spec.responses_per_student * activity), 1, spec.items).astype(np.int64)
        student = np.repeat(np.arange(spec.students), counts)
        # One draw from each equal slice of total popularity: sorted, seldom repeated, no students x items.
        popularity = np.cumsum(rng.lognormal(0.0, spec.popularity_sd, spec.items))
        share = (_position_within(student) + rng.random(len(student))) / counts[student]
        item = np.searchsorted(popularity, share * popularity[-1])
        is_new = np.diff(student * spec.items + item, prepend=-1) > 0
        student, item = student[is_new], item[is_new]
    order = np.empty(len(student))
    order[np.argsort(student + rng.random(len(student)))] = _position_within(student) + 1
    return student, item, order


def _position_within(sorted_groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(sorted_groups)
    return np.arange(len(sorted_groups)) - (np.cumsum(sizes) - sizes)[sorted_groups]


def _ids(prefix: str, count: int) -> pa.Array:
    width = len(str(count))
    return pa.array([f"{prefix}{number:0{width}}" for number in range(1, count + 1)])
