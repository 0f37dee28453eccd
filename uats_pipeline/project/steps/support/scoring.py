"""Replay one fold's test for its score and its pass decision."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.encoding import Content
from uats_pipeline.base.hashing import salt
from uats_pipeline.evaluation.lengths import fitted_to, means_by_length, table_of_tests
from uats_pipeline.evaluation.scores import ScoredTests, Targets, score_split
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.steps.folds import in_role, protocol
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fold import Fold
from uats_pipeline.project.work import Work
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.stopping.learned import LearnedStop
from uats_pipeline.training.validation import MOST_STUDENTS

SCORING = ["stopping.min_questions", "test_length"]
"""The settings that `scored` reads, beside those of any test."""


def scored(
    work: Work, fold: Fold, test: AdaptiveTest, *, can_stop: bool = False
) -> tuple[pd.DataFrame, dict[str, Content]]:
    """The test students' table of tests, and the files that hold it and what validation students showed."""
    terms, settings, targets = protocol(work), work.settings, Targets(fold.bank, work.device)
    longest = terms.horizon if settings.test_length is None else terms.test_length
    test, pass_mark = replace(test, stopping=FixedLength(terms.horizon)), fold.pass_mark
    replays = [_replay(work, fold, role) for role in ("test", "validation")]
    results = [ScoredTests.of([replay], test, targets) for replay in replays]
    pass_mark = pass_mark and fitted_to(pass_mark, results[1])
    unit = max_scores(fold.bank.items) @ inputs.everyone(work).is_answered if terms.is_complete else 100.0
    tables = []
    for replay, tests in zip(replays, results, strict=True):
        ids, seconds = replay.responses.student_ids, _seconds(work, replay.responses, tests)
        table = table_of_tests(tests, results[1], ids, unit, seconds, pass_mark)
        tables.append(
            table.assign(may_end=_meets_content(fold, tests) & (table["questions"] >= settings.stopping.min_questions))
        )

    table, validation = tables
    files: dict[str, Content] = {"validation_lengths.parquet": means_by_length(validation)}
    if pass_mark:
        fitted = {name: getattr(pass_mark, name) for name in ("marks", "shift", "widening")}
        files["passing.json"] = fitted | {"test_length": terms.test_length, "longest": longest}
        files["validation_scores.parquet"] = validation
    if can_stop:
        rule = LearnedStop(terms.test_length, settings.stopping.min_questions, selector=test.selector)
        lengths = ScoredTests.of(replays[:1], replace(test, stopping=rule), targets).trace.was_asked.sum(1)
        table = table.assign(stops_at=lengths.repeat(terms.horizon + 1))
    # Every method's students are in one order, so that they share their resamples.
    table = table.sort_values("student_id", kind="stable", ignore_index=True)
    return table, files | {"scores.parquet": table}


def _replay(work: Work, fold: Fold, role: str) -> Replay:
    everyone, seed = in_role(work, fold.number, role), work.settings.seed
    students = everyone.sample(MOST_STUDENTS, salt(f"{role} students", seed))
    return Replay(*score_split(students, protocol(work).is_complete, seed), fold.test_length, work.device)


def _seconds(work: Work, students: ResponseMatrix, tests: ScoredTests) -> np.ndarray | float:
    """What each student really took over each question, or the item's mean where that is unknown."""
    if not inputs.is_timed(work):
        return np.nan
    everyone, seconds = inputs.everyone(work), inputs.details(work)["response_time_s"]
    of_items = seconds.groupby(everyone.item).mean().reindex(range(everyone.shape[1])).fillna(seconds.mean())
    rows, cells = (
        everyone.student_ids.get_indexer(students.student_ids[tests.rows]),
        everyone.student * everyone.shape[1] + everyone.item,
    )
    wanted = rows[:, None] * everyone.shape[1] + tests.trace.items
    place = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    taken = seconds.to_numpy()[place]
    return np.where((cells[place] == wanted) & ~np.isnan(taken), taken, of_items.to_numpy()[tests.trace.items])


def _meets_content(fold: Fold, tests: ScoredTests) -> np.ndarray:
    """At each length from none."""
    if not (blueprint := fold.constraints.blueprint):
        return np.ones(tests.ability.size, dtype=bool)
    items, was_asked = (np.pad(each, ((0, 0), (1, 0))) for each in (tests.trace.items, tests.trace.was_asked))
    return blueprint.may_end(items, was_asked).ravel()
