"""The score and the decision as goals, against brute force and known truth."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats
from scipy.special import expit

from tests.helpers import CPU, declare, draw_answers, log_of_matrix, run_release, run_steps, sit, whole_bank_pool
from tests.marks import MarkedExam, category_chances
from uats_pipeline import UatsError, calibrate, load_release, simulate_log
from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.lengths import length_for
from uats_pipeline.evaluation.scores import ScoredTests, Targets, is_complete_form, score_split
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.scoring.full_record import for_each_student, full_record_abilities
from uats_pipeline.scoring.reporting import Reporting
from uats_pipeline.scoring.settings import LengthTarget
from uats_pipeline.scoring.skills import SkillScores
from uats_pipeline.scoring.warm import warm_estimate
from uats_pipeline.selection.loss_reduction import VARIANCE_PER_LOG_LOSS, ExpectedLossReduction
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.batches import Query
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.stopping import FixedLength
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.settings import UatsSettings
from uats_pipeline.training.validation import Validation


def record_of(items, credit):
    items, credit = torch.tensor(items), torch.tensor(credit, dtype=torch.float32)
    return Query(items, credit, torch.ones_like(items, dtype=torch.bool))


def belief_after(model, record):
    return model.update(model.prior(len(record.items)), record.items, record.credit, record.present.float())


@pytest.fixture(scope="module")
def two_sided():
    """Thirty flat items on one side of a subject, and ten steep ones on the other."""
    rng = np.random.default_rng(0)
    abilities = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 1500).repeat([30, 10], axis=1)
    log = log_of_matrix(draw_answers(rng, np.repeat([1.1, 3.0], [30, 10]) * (abilities - rng.normal(0, 0.7, 40))))
    log.items["skills"] = [["flat"]] * 30 + [["steep"]] * 10
    return log, calibrate(log, "mirt", dimensions=2)


def test_no_direction_follows_the_expected_total_better_than_the_overall_ability(two_sided):
    model = two_sided[1].response_model()
    abilities = torch.randn(50_000, 2, generator=torch.Generator().manual_seed(0))
    totals = model.linearize(abilities, torch.arange(40)[None])[0].sigmoid().sum(1)
    first, second = torch.linalg.lstsq(abilities, (totals - totals.mean())[:, None]).solution[:, 0]
    assert abs(second) < 0.02 * first


def test_skill_scores_follow_their_own_items_and_say_when_they_add_to_the_total(two_sided):
    bank = two_sided[1]
    model, record = bank.response_model(), record_of([range(40)], [[0] * 30 + [1] * 10])
    flat, steep = Reporting(bank, model, None, None).skill_scores(belief_after(model, record), record).itertuples()
    assert flat.score < belief_after(model, record).ability < 0 < steep.score
    assert (flat.questions, steep.questions, steep.adds_to_total) == (30, 10, True)


@pytest.mark.parametrize("skill_sd", [0, 0.9])
def test_a_one_dimensional_bank_has_skill_scores_only_where_skills_differ(skill_sd):
    log = simulate_log(students=800, items=60, skills=3, responses_per_student=None, skill_sd=skill_sd)
    bank, everyone = calibrate(log), ResponseMatrix.from_log(log)
    model = bank.response_model()
    spread = SkillScores(bank, model).estimate_spread(everyone)
    scores = for_each_student(model, everyone, Reporting(bank, model, None, None, spread).skill_scores)
    truth = log.true_skill_abilities.ravel() / log.true_skill_abilities.std()
    assert (spread > 0) == (scores["adds_to_total"].mean() > 0.9) == scores["adds_to_total"].any() == (skill_sd > 0)
    assert 0.9 < (np.abs(scores["score"] - truth) < 1.96 * scores["standard_error"]).mean() < 0.98
    overall = full_record_abilities(model, everyone)[0].repeat(3)
    assert np.std(scores["score"] - truth) < (0.8 if skill_sd else 1.001) * np.std(overall - truth)


def test_the_strong_start_is_the_fall_in_the_overall_variance_for_its_time(two_sided):
    bank, items = two_sided[1], torch.arange(40)
    model, seconds = bank.response_model(), pd.Series(np.arange(10.0, 50), bank.parameters["item_id"])
    chance = model.predict(model.prior(1), items[None])[0]
    wrong, right = (belief_after(model, record_of(items[:, None].tolist(), [[each]] * 40)).ability for each in (0, 1))
    fall = chance * right**2 + (1 - chance) * wrong**2
    for aim, cost in ((Aim("score"), 1), (Aim("score", seconds=seconds), (seconds / seconds.mean()).to_numpy())):
        gain = ExpectedLossReduction(SelectorContext(bank, model, 0, aim))(model.prior(1), items[None])[0]
        np.testing.assert_allclose(VARIANCE_PER_LOG_LOSS * gain.numpy() * cost, fall, rtol=1e-3)


def test_score_error_is_of_the_total_and_no_rising_change_of_scale_matters(two_sided):
    log, bank = two_sided
    everyone, model = ResponseMatrix.from_log(log), bank.response_model()
    assert is_complete_form(everyone)
    test = AdaptiveTest(model, SELECTORS["uats"](SelectorContext(bank, model, 0, Aim("score"))), FixedLength(12))
    tests = ScoredTests.of([Replay(*score_split(everyone, True, 0), 12, CPU)], test, Targets(bank, CPU))
    totals = log.responses.groupby("student_id")["score"].sum().to_numpy()[tests.rows]
    error = 40 * np.sqrt(tests.squared_errors(tests).mean(0))
    by_cubic = np.polyval(np.polyfit(tests.ability[:, -1], totals, 3), tests.ability[:, -1])
    assert error[[0, -1]] == pytest.approx([totals.std(), np.std(by_cubic - totals)], rel=0.01)
    tests.ability[:] = 0.6 * tests.ability - 0.4
    np.testing.assert_allclose(40 * np.sqrt(tests.squared_errors(tests).mean(0)), error, rtol=0.01)


def test_training_for_the_score_learns_what_a_one_dimensional_model_misses(two_sided):
    everyone, aim = ResponseMatrix.from_log(two_sided[0]), Aim("score", is_complete=True)
    training, validation, unseen = (everyone.of_rows(np.arange(1500) % 3 == part) for part in range(3))
    bank = calibrate(training)
    context = SelectorContext(bank, bank.response_model(), 0, aim)
    search, untrained = (uats_search(context, UatsSettings(max_epochs=3, learning_rate=3e-3)) for _ in range(2))
    history = Training(search, training, 10, Validation(validation, 10, 0, CPU, aim=aim)).run()
    assert history.query("chosen")["is_better"].item()
    judge = Validation(unseen, 10, 0, CPU, aim=aim)
    after, before = (
        judge.judge(judge.test(context.model, each.selector), each.goal).loss for each in (search, untrained)
    )
    assert after < 0.97 * before


def test_the_chance_of_passing_is_that_of_the_exact_distribution_of_totals():
    bank = calibrate(MarkedExam.of([1] * 20 + [3] * 4).log(500))
    model, grid, table = bank.response_model(), np.linspace(-5, 5, 101), bank.parameters
    steps = table.filter(regex=r"step_\d$").fillna({"step_1": table["difficulty"]})
    chances = [
        category_chances("gpcm", table["discrimination"][item], steps.iloc[item].dropna(), grid) for item in range(24)
    ]
    asked, marks = [0, 1, 2, 3, 20], [1, 0, 1, 1, 2]
    posterior = stats.norm.pdf(grid) * np.prod(
        [chances[item][:, mark] for item, mark in zip(asked, marks, strict=True)], 0
    )
    totals = np.eye(33)[[sum(marks)] * len(grid)]
    for item in set(range(24)) - set(asked):
        totals = sum(np.roll(totals, mark, axis=1) * column[:, None] for mark, column in enumerate(chances[item].T))
    exact = posterior @ totals / posterior.sum()

    record = record_of([asked], [[1, 0, 1, 1, 2 / 3]])
    belief = belief_after(model, record)
    for wanted, least in ((5, 5), (14, 14), ("60%", 20), (25, 25), (31, 31)):
        mark = PassMark.of(wanted, bank, model)
        estimate = belief.ability, belief.standard_error, mark.form.rest(*vars(record).values())
        assert mark.chance(*estimate).item() == pytest.approx(exact[least:].sum(), abs=0.012)
        assert mark.form.expected_mark(*estimate).item() == pytest.approx(exact @ np.arange(33), abs=0.05)

    whole = record_of([range(24)] * 2, [[1] * 13 + [0] * 7 + [last, 0, 0, 0] for last in (1 / 6, 1 / 3)])
    mark, belief = PassMark.of(14, bank, model), belief_after(model, whole)
    rest = mark.form.rest(*vars(whole).values())
    assert mark.chance(belief.ability, belief.standard_error, rest).tolist() == pytest.approx([0, 1], abs=1e-6)


@pytest.mark.parametrize("name", ["2pl", "3pl"])
def test_warms_estimate_solves_his_equation_even_for_a_perfect_score(bank_of, name):
    table, model = bank_of(name).parameters[:12], bank_of(name).response_model()
    slope, difficulty, floor = table["discrimination"], table["difficulty"], table.get("guessing", 0)
    patterns = [[1] * 12, [1, 0] * 6, [1, 1, 0] * 4, [0] * 12]

    def equation(ability, right):
        known = expit(slope * (ability - difficulty))
        chance, rise = floor + (1 - floor) * known, (1 - floor) * slope * known * (1 - known)
        weight = rise / (chance * (1 - chance))
        return weight @ (right - chance) + weight @ (rise * slope * (1 - 2 * known)) / (2 * weight @ rise)

    record = record_of([range(12)] * 4, patterns)
    exact = [optimize.brentq(equation, -6, 7, (np.array(pattern),)) for pattern in patterns]
    np.testing.assert_allclose(warm_estimate(model, belief_after(model, record), record)[0], exact, atol=0.02)


def test_a_pass_mark_and_the_papers_preset_bring_their_defaults():
    def parsed(**values):
        return DatasetSettings.parse({"source": "a"} | values)

    assert [parsed(**each).goal for each in ({}, {"preset": "paper"}, {"pass_mark": "48"})] == [
        "score",
        "answers",
        "decision",
    ]
    settings = parsed(pass_mark="60 %", stopping={"min_questions": 5})
    assert (settings.pass_mark, settings.stopping.rule, settings.stopping.confidence) == ("60%", "pass_mark", None)
    assert DatasetSettings.parse(settings.model_dump(mode="json")) == settings
    assert parsed(pass_mark=48, stopping={"rule": "fixed_length"}).stopping.rule == "fixed_length"
    for values, message in [
        ({"pass_mark": 0.6}, "write 60%"),
        ({"pass_mark": "120%"}, "above 100"),
        ({"pass_mark": "most"}, "not a pass mark"),
        ({"goal": "decision"}, "needs a pass_mark"),
        ({"scale": {"mean": 900, "sd": 100, "max": 800}}, "between its min and its max"),
        ({"stopping": {"rule": "learned"}}, "question_cost"),
    ]:
        with pytest.raises(UatsError, match=message):
            parsed(**values)


def test_a_target_picks_the_shortest_test_that_meets_it():
    lengths = pd.DataFrame({"questions": range(5), "score_error": [9, 7, 5, 4, 3.5], "minutes": [0, 2, 4, 6, 8]})
    targets = [{"score_error": 4.5}, {"score_error": 1}, {"minutes": 5}, {"score_error": 4, "minutes": 5}]
    assert [length_for(LengthTarget(**each), lengths) for each in targets] == [
        (3, True),
        (4, False),
        (2, True),
        (2, False),
    ]
    with pytest.raises(UatsError, match="needs a pass_mark"):
        length_for(LengthTarget(agreement=0.9), lengths)


@pytest.mark.slow
def test_a_release_for_time_asks_quick_items_for_as_long_as_its_target_needs(tmp_path):
    log = simulate_log(students=500, items=40, responses_per_student=None, skill_sd=0)
    is_slow = log.responses["item_id"].str[-1].isin(list("13579"))
    rows = log.responses.assign(response_time_s=log.responses["response_time_s"] * (1 + 7 * is_slow))
    declare(tmp_path, rows, cost="seconds", test_length=None, length_target={"reliability": 0.7}, mst={"designs": []})
    run_steps(tmp_path)
    assert "less time" in (tmp_path / "output/exam/evaluation.html").read_text()
    release = load_release(tmp_path / "output/exam")
    answers = rows.set_index(["student_id", "item_id"])["correct"]
    sittings = [sit(release.start(), answers[student]) for student in log.true_students["student_id"][:40]]
    assert np.mean([item[-1] in "13579" for each in sittings for item in each.answers]) < 0.1
    assert 0.69 < 1 - np.mean([each.standard_error**2 for each in sittings]) < 0.74


@pytest.mark.slow
def test_a_learned_stop_ends_the_released_test_when_no_question_is_worth_its_cost(tmp_path, small_log):
    declare(
        tmp_path,
        small_log,
        test_length=20,
        stopping={"rule": "learned"},
        uats={"max_epochs": 1, "question_cost": 0.003},
        mst={"designs": []},
    )
    run_release(tmp_path)
    release = load_release(tmp_path / "output/exam")
    sitting = sit(release.start())
    assert sitting.stop_reason == "not_worth_asking"
    assert 3 < len(sitting.answers) < 20
    *_, last = release.test().run(whole_bank_pool(1, 60), lambda slots: ((slots + 1) % 3 > 0).float())
    assert last.questions.item() == len(sitting.answers)
