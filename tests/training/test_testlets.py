from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import CPU, draw_answers, log_of_matrix, make_test
from uats_pipeline import calibrate, simulate_log
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.training import settings
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.validation import Validation


def trained_traces(log, model, length, nodes, **options):
    """On students kept apart from training and validation: those of UATS, and those of Fisher's top M."""
    everyone = ResponseMatrix.from_log(log)
    training, validation, test = (everyone.of_students(everyone.student_ids[part::3]) for part in range(3))
    bank, judge = calibrate(training, **model), Validation(validation, length, 0, CPU)
    search = uats_search(SelectorContext(bank, bank.response_model(), 0), settings.TestletSettings(**options), nodes)
    Training(search, training, length, judge).run()
    replay = Replay(test, query_flags(test, 0), length, CPU)
    return [
        replay.run(each).traces
        for each in (judge.test(search.model, search.selector, nodes), make_test("fisher", bank, length, nodes))
    ]


@pytest.mark.parametrize(
    "options", [{"max_epochs": 0}, {}, {"start": "blank", "learning_rate": 0.01}], ids=["untrained", "trained", "blank"]
)
def test_a_higher_cost_per_question_gives_smaller_testlets(options):
    log = simulate_log(students=900, items=50, responses_per_student=None)
    sizes = []
    for cost in (0, 0.005, 0.05):
        traces = trained_traces(log, {"model": "2pl"}, 15, 5, question_cost=cost, **options)[0]
        by_stage = traces.groupby(["student_id", "stage"]).size()
        assert (by_stage.groupby("student_id").size() == 3).all()
        sizes.append(by_stage.mean())
    assert 5 == sizes[0] > sizes[1] > sizes[2] >= 1


@pytest.mark.parametrize("model", [{"model": "2pl"}, {"model": "mirt", "dimensions": 4}], ids=["2pl", "mirt"])
def test_a_testlet_avoids_near_duplicates_where_fishers_top_m_does_not(model):
    """Eight items come in threes, whose answers agree 97% of the time. No skill gives them away."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4500, 1)) * np.r_[np.full(8, 2.0), np.full(40, 1.3)] + rng.normal(0, 0.5, 48)
    answers = draw_answers(rng, logits)
    copies = np.abs(np.tile(answers[:, :8], 2) - (rng.random((4500, 16)) < 0.015))
    original = {f"q{index:04}": family for index, family in enumerate([*range(48), *range(8), *range(8)])}
    repeated = [
        traces.assign(family=traces["item_id"].map(original)).duplicated(["student_id", "stage", "family"]).mean()
        for traces in trained_traces(log_of_matrix(np.c_[answers, copies]), model, 8, 4)
    ]
    assert repeated[1] > 0.2
    assert repeated[0] < repeated[1] / 3, repeated


def test_no_answer_is_seen_within_a_testlet(bank_of, small_matrix):
    test, is_query = make_test("uats", bank_of("mirt"), 8, 4), query_flags(small_matrix, 0)
    honest, flipped = (
        Replay(each, is_query, 8, CPU).run(test).traces
        for each in (small_matrix, replace(small_matrix, credit=1 - small_matrix.credit))
    )
    is_same = (honest["item_id"] == flipped["item_id"]).groupby(honest["stage"]).mean()
    assert is_same[1] == 1
    assert is_same[2] < 0.6
