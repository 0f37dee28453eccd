import re

import numpy as np
import pandas as pd
import pytest

from tests.helpers import declare, run_steps, sit
from uats_pipeline import load_release, simulate_log
from uats_pipeline.evaluation.mastery import Roles, study_mastery
from uats_pipeline.papers.bama import paper_experiment
from uats_pipeline.papers.bama_population import SIMULATED_SETTINGS, simulated_roles
from uats_pipeline.stopping.sequences import sequences_of
from uats_pipeline.stopping.settings import MasterySettings

ITEMS = pd.DataFrame({"item_id": [f"q{index}" for index in range(40)], "skills": [[]] * 40})


def study_of(correct, lengths, **options):
    student, item = np.nonzero(np.arange(40) < lengths[:, None])
    table = {"student_id": student.astype(str), "item_id": ITEMS["item_id"].to_numpy()[item], "order": item}
    responses = pd.DataFrame(table | {"correct": correct[student, item], "response_time_s": np.nan})
    sequences = sequences_of(responses, ITEMS, MasterySettings(), 0)
    roles = Roles(
        *(sequences.of_students(pd.Series(np.arange(part, len(lengths), 3).astype(str))) for part in range(3))
    )
    return sequences, study_mastery([roles], MasterySettings(**options), 0)


@pytest.fixture
def correct():
    rng = np.random.default_rng(0)
    return (rng.random((3000, 40)) < rng.beta(1.5, 0.9, (3000, 1))).astype(int)


def test_table_1s_mean_rule_is_reproduced_on_the_averaged_curve_and_not_per_student():
    curves, table = paper_experiment(seed=0)
    mean_rule = table[table["form"] == "mean"]
    assert len(mean_rule) == 16
    assert (mean_rule["averaged"] - mean_rule["printed"]).abs().mean() <= 1
    assert mean_rule.query("prior == 'optimistic' and epsilon == 0.02")["single"].tolist() == pytest.approx(
        [7.2, 9.3, 17.1, 9.0], abs=1
    )
    lowest = curves.groupby("form")["averaged"].min()
    assert lowest["printed_kl"] < 0 < lowest["kl"]


def test_the_confidence_rule_needs_at_most_40_percent_of_the_questions_for_no_more_errors():
    against = study_mastery([simulated_roles(1)], SIMULATED_SETTINGS, 1).summary["against"]["both"]
    assert (against["their_questions"], against["their_wrong"]) == pytest.approx((14.5, 0.124), rel=0.08)
    assert against["questions"] <= 0.4 * against["their_questions"]
    assert against["wrong"] <= against["their_wrong"]


def test_decisions_are_judged_only_by_answers_that_no_rule_saw(correct):
    full = np.full(3000, 40)
    honest = study_of(correct, full, confidence=0.9)[1]
    correct[2::3, 20:] ^= 1
    flipped = study_of(correct, full, confidence=0.9)[1]
    pd.testing.assert_frame_equal(flipped.decisions, honest.decisions)
    assert honest.rules["wrong"][0] < 0.2 < 0.45 < flipped.rules["wrong"][0]
    assert not honest.summary["is_timed"]


def test_short_sequences_are_censored_and_counted_and_flatter_no_rule(correct):
    lengths = np.where(np.arange(3000) % 2, 40, 4)
    sequences, study = study_of(correct, lengths)
    fixed = study.rules[study.rules["rule"] == "fixed_length"].set_index("parameter")["censored"]
    assert fixed[[3, 5, 20]].tolist() == [0, 0.5, 0.5]
    assert (study.summary["judged"], study.summary["horizon"]) == (500, 20)
    assert not sequences.are_cut_by_success


def test_a_tutor_that_stops_at_three_in_a_row_is_recognised(correct):
    streak = correct[:, :-2] & correct[:, 1:-1] & correct[:, 2:]
    assert study_of(correct, np.where(streak.any(1), streak.argmax(1) + 3, 40))[0].are_cut_by_success


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("assistments_raw/2009_two_skills.csv", "cannot rank them"),
        ("nips_edu", "only accuracy counts"),
        ("exam_credential", "it is one skill"),
    ],
)
def test_the_report_runs_on_real_logs_and_says_what_it_could_not_do(real_data, tmp_path, source, words):
    declare(tmp_path, source=str(real_data / source), selectors="fisher", mst={"designs": []})
    tested = ["responses", "folds", "2pl/fold_0/bank", "2pl/fold_0/fisher", "recommended/fold_0/choice"]
    run_steps(tmp_path, only=[*tested, "stopping/simulated", "stopping/mastery", "stopping/rules", "stopping_report"])
    page = (tmp_path / "output/exam/stopping.html").read_text()
    assert words in page
    assert "base rate" in page
    assert not re.search(r">[^<]*\b(nan|None)\b", page)


def test_a_rule_that_only_repeats_the_base_rate_is_not_chosen():
    coin_tosses = np.random.default_rng(0).integers(2, size=(3000, 40))
    assert study_of(coin_tosses, np.full(3000, 40))[1].summary["folds"] == [{"confidence": 0.9, "was_chosen": False}]


def test_a_variable_length_test_does_not_end_short_of_its_blueprint(tmp_path):
    log = simulate_log(students=300, items=40, skills=2, responses_per_student=None)
    log.items.explode("skills").to_csv(tmp_path / "items.csv", index=False)
    content = [{"skill": "skill_1", "min": 7}, {"skill": "skill_2", "min": 4}]
    settings = {"constraints": {"content": content}, "stopping": {"rule": "standard_error", "standard_error": 0.6}}
    declare(tmp_path, log, items="items.csv", test_length=14, selectors="fisher", mst={"designs": []}, **settings)
    run_steps(tmp_path)
    study, release = (
        pd.read_parquet(tmp_path / "output/exam/stopping/rules/variable_length.parquet"),
        load_release(tmp_path / "output/exam"),
    )
    live = [
        len(sit(release.start(), record.set_index("item_id")["correct"]).answers)
        for _, record in log.responses[:2400].groupby("student_id")
    ]
    assert study["questions"].min() >= 11
    assert study.query("is_released")["questions"].item() == pytest.approx(np.mean(live), abs=1)
    assert "the full test" not in (tmp_path / "output/exam/stopping.html").read_text()
