"""What every entry of the selector registry promises, on every response model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.helpers import BANKS, CPU, flipped_at, make_test
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.selection.registry import SELECTORS, is_defined
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay

LENGTH = 6
PICKS = ["student_id", "question", "item_id"]


CASES = [
    (name, selector, 1) for name in BANKS if " " not in name for selector in SELECTORS if is_defined(name, selector)
]
CASES += [("mirt", selector, 3) for selector in SELECTORS] + [(model, "uats", 2) for model in ("3pl", "neuralcdm")]
CASES += [("mixed 2pl", selector, 1) for selector in SELECTORS] + [(name, "uats", 2) for name in BANKS if " " in name]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    return request.param


@pytest.fixture
def replay(case, bank_of):
    name, selector, nodes = case
    test = make_test(selector, bank_of(name), LENGTH, nodes)
    return lambda responses, is_query: Replay(responses, is_query, LENGTH, CPU).run(test)


@pytest.fixture
def students(case, small_matrix, mixed_log):
    everyone = ResponseMatrix.from_log(mixed_log) if " " in case[0] else small_matrix
    responses = everyone.of_students(everyone.student_ids[:40])
    return responses, query_flags(responses, 0)


def pairs_of(responses):
    return pd.MultiIndex.from_arrays(
        [responses.student_ids[responses.student], responses.item_table["item_id"][responses.item]]
    )


def was_asked(responses, traces):
    return pairs_of(responses).isin(pd.MultiIndex.from_frame(traces[["student_id", "item_id"]]))


def test_it_asks_distinct_support_items_and_gets_the_logged_answers(replay, students):
    responses, is_query = students
    traces = replay(responses, is_query).traces
    asked = was_asked(responses, traces)
    assert asked.sum() == len(traces) == LENGTH * traces["student_id"].nunique()
    assert not (asked & is_query).any()
    assert traces.sort_values(["student_id", "item_id"])["correct"].tolist() == responses.correct[asked].tolist()


def test_no_unasked_answer_leaks_into_picks_or_predictions(replay, students):
    responses, is_query = students
    honest = replay(responses, is_query)
    asked = was_asked(responses, honest.traces)
    flipped = replay(flipped_at(responses, ~asked), is_query)
    pd.testing.assert_frame_equal(flipped.traces, honest.traces, check_exact=True)
    pd.testing.assert_frame_equal(
        flipped.predictions.filter(like="after"), honest.predictions.filter(like="after"), check_exact=True
    )
    # The same comparison does notice an answer that was asked.
    assert not replay(flipped_at(responses, asked), is_query).traces.equals(honest.traces)


def test_which_items_are_in_the_query_set_changes_no_pick(replay, students):
    responses, is_query = students
    other_items = np.where(is_query, (responses.item + 7) % responses.shape[1], responses.item)
    changed = replay(replace(responses, item=other_items), is_query)
    pd.testing.assert_frame_equal(changed.traces, replay(responses, is_query).traces, check_exact=True)


def test_a_student_gets_the_same_test_alone_as_in_a_batch(replay, students):
    together = replay(*students).traces
    alone = students[0].of_students(together["student_id"][:1])
    assert replay(alone, query_flags(alone, 0)).traces[PICKS].equals(together[PICKS][:LENGTH])
