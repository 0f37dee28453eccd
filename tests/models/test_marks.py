"""Items with partial credit, against the textbook formulas, brute force and R mirt."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.marks import MarkedExam, category_chances
from uats_pipeline import UatsError, calibrate, read_responses, simulate
from uats_pipeline.models.marks.categories import LEAST_ANSWERS, MOST_CATEGORIES, Categories
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_record import full_record_abilities

MAXIMA = [1] * 8 + [2, 2, 3, 3, 4, 4, 4, 4]
KINDS = [("2pl", "gpcm", {}), ("grm", "grm", {}), ("mirt", "sequential", {"dimensions": 1})]


def steps_of(table):
    steps = table.filter(regex=r"^step_\d+$")
    return [row[~np.isnan(row)] for row in steps.fillna({"step_1": table["difficulty"]}).to_numpy()]


def test_the_gpcm_agrees_with_r_mirt(real_data):
    reference = pd.read_csv(real_data.parent / "reference/natmath_gpcm.csv")
    bank = calibrate(read_responses(real_data / "exam_natmath"), prior=None)
    theirs = reference.filter(like="b").to_numpy()
    np.testing.assert_allclose(bank.parameters["discrimination"], reference["a"], atol=0.002)
    np.testing.assert_allclose(np.concatenate(steps_of(bank.parameters)), theirs[~np.isnan(theirs)], atol=0.002)
    assert bank.convergence.log_likelihoods[-1] == pytest.approx(-19643.20, abs=0.02)


@pytest.mark.parametrize("model", ["2pl", "mirt"])
def test_every_mark_ranks_real_students_better_than_right_or_wrong(real_data, model):
    def agreement(**reading):
        log = read_responses(real_data / "exam_natmath", **reading)
        abilities = full_record_abilities(calibrate(log, model).response_model(), ResponseMatrix.from_log(log))[0]
        return stats.spearmanr(abilities, log.responses.groupby("student_id")["score"].sum()).statistic

    assert agreement(credit_needed=1) < 0.985 < agreement()


@pytest.mark.parametrize(("model", "kind", "options"), KINDS)
def test_parameters_are_recovered_with_intervals_that_cover(model, kind, options):
    slopes, steps = [], []
    for seed in range(8 if model == "mirt" else 20):
        exam = MarkedExam.of(MAXIMA, kind, seed)
        table = calibrate(exam.log(800, seed), model, **options).parameters[8:]
        errors = table.filter(regex=r"^step_\d+_se").to_numpy()
        slopes.append((table["discrimination"] - exam.slopes[8:]) / table["discrimination_se"])
        steps.append((np.concatenate(steps_of(table)) - np.concatenate(exam.steps[8:])) / errors[~np.isnan(errors)])
    # The errors of mirt take the scale as known.
    least = 0.85 if model == "mirt" else 0.91
    for standardized in map(np.concatenate, (slopes, steps)):
        assert least < (np.abs(standardized) < 1.96).mean()
        assert 0.75 < standardized.std() < 1.35


@pytest.mark.parametrize(("model", "kind", "options"), KINDS)
def test_chances_information_and_the_posterior_follow_the_published_parameters(model, kind, options):
    bank = calibrate(MarkedExam.of(MAXIMA, kind).log(500), model, **options)
    built, grid = bank.response_model(dtype=torch.float64), np.linspace(-6, 6, 2401)
    items, marks = [0, 9, 11, 15], np.array([1, 0, 2, 3])
    slopes, steps = bank.parameters["discrimination"], steps_of(bank.parameters)
    exact = [category_chances(kind, slopes[item], steps[item], grid) for item in items]

    curves = built.mark_curves(torch.from_numpy(grid)[:, None], torch.tensor([items]))
    for place, chances in enumerate(exact):
        np.testing.assert_allclose(curves.chances[: chances.shape[1], :, place].T, chances, atol=1e-5)
        information = (np.gradient(chances, grid, axis=0) ** 2 / chances).sum(1)
        ours = curves.information[:, place] * curves.direction[0, place, 0] ** 2
        np.testing.assert_allclose(ours[400:-400], information[400:-400], rtol=1e-3)

    weights = stats.norm.pdf(grid) * np.prod([chances[:, mark] for chances, mark in zip(exact, marks, strict=True)], 0)
    weights /= weights.sum()
    credit = torch.tensor(marks / np.array(MAXIMA)[items])[None]
    belief = built.update(built.prior(1), torch.tensor([items]), credit, torch.ones_like(credit))
    tolerance = 0.04 if model == "mirt" else 1e-4
    assert belief.ability.item() == pytest.approx(weights @ grid, abs=tolerance)
    assert belief.standard_error.item() ** 2 == pytest.approx(weights @ grid**2 - (weights @ grid) ** 2, abs=tolerance)
    np.testing.assert_allclose(
        built.mark_chances(belief, torch.tensor([[15]]))[0, 0], weights @ exact[3], atol=tolerance
    )


@pytest.mark.parametrize(("model", "kind", "options"), KINDS)
def test_anticipate_foretells_the_mean_fall_in_variance_from_a_mark(model, kind, options):
    built = calibrate(MarkedExam.of(MAXIMA, kind).log(500), model, **options).response_model()
    for item in (9, 11, 15):
        items, credit = torch.tensor([[item]]), torch.linspace(0, 1, MAXIMA[item] + 1)[:, None]
        after = built.update(built.prior(len(credit)), items.expand(len(credit), 1), credit, torch.ones_like(credit))
        chances = built.mark_chances(built.prior(1), items)[0, 0, : len(credit)]
        weight, direction = built.anticipate(built.prior(1), items)
        assert float(weight * direction[0, 0, 0] ** 2) == pytest.approx(float(chances @ after.ability**2), rel=0.2)


def test_under_the_1pl_the_total_mark_decides_the_ability():
    log = MarkedExam.of(MAXIMA).log(300)
    abilities = full_record_abilities(calibrate(log, "1pl").response_model(), ResponseMatrix.from_log(log))[0]
    totals = log.responses.groupby("student_id")["score"].sum().to_numpy()
    assert pd.Series(abilities).groupby(totals).std().max() < 1e-4


def test_only_items_that_are_right_or_wrong_can_be_guessed():
    table = calibrate(MarkedExam.of(MAXIMA).log(300), "3pl").parameters
    assert (table["guessing"] > 0).tolist() == [most == 1 for most in MAXIMA]


@pytest.mark.parametrize("needed", [0.5, 1])
def test_credit_needed_makes_every_item_right_or_wrong(needed):
    log = MarkedExam.of(MAXIMA).log(200, credit_needed=needed)
    cut = log.responses.assign(correct=log.responses.eval(f"score >= {needed} * max_score"))
    expected = calibrate(read_responses(cut[["student_id", "item_id", "correct"]]))
    pd.testing.assert_frame_equal(calibrate(log).parameters, expected.parameters)


@given(st.lists(st.sampled_from([0, 0.1, 0.25, 0.33, 1 / 3, 0.5, 0.9, 1]) | st.floats(0, 1), min_size=1, max_size=90))
def test_categories_are_ordered_few_and_not_rare(credits):
    rows = pd.DataFrame({"student_id": map(str, range(len(credits))), "item_id": "q", "score": credits, "max_score": 1})
    matrix = ResponseMatrix.from_tables(rows.assign(correct=rows["score"] == 1), pd.DataFrame({"item_id": ["q"]}))
    if categories := Categories.of(matrix):
        category = categories.of_responses(matrix)
        counts = np.bincount(category, minlength=categories.steps.item() + 1)
        assert len(counts) <= MOST_CATEGORIES
        assert len(counts) == 2 or counts.min() >= LEAST_ANSWERS
        assert (np.diff(category[np.argsort(matrix.credit)]) >= 0).all()
        assert (categories.shares.diff() > 0).all()


def test_fractions_and_whole_marks_give_the_same_bank_and_a_hundred_marks_are_merged():
    log = MarkedExam.of(MAXIMA).log(400)
    fractions = log.responses.assign(score=log.responses.eval("score / max_score").round(2), max_score=1)
    columns = ["discrimination", "step_1", "step_4"]
    pd.testing.assert_frame_equal(
        calibrate(read_responses(fractions)).parameters[columns], calibrate(log).parameters[columns]
    )
    essay = log.responses.query("item_id == 'q15'").assign(item_id="essay", max_score=100)
    essay["score"] = essay["score"] * 20 + np.random.default_rng(0).integers(21, size=len(essay))
    table = calibrate(read_responses(pd.concat([log.responses, essay]).drop(columns="correct"))).parameters
    assert len(steps_of(table)[0]) == MOST_CATEGORIES - 1


def test_a_mark_outside_its_range_is_refused():
    log = MarkedExam.of(MAXIMA).log(100)
    with pytest.raises(UatsError, match="q00' has the mark 7, which is not from 0 to 1"):
        calibrate(replace(log, responses=log.responses.assign(score=7.0)))
    remarked = log.responses.drop(columns="correct").replace({"max_score": {4: 5}})
    with pytest.raises(UatsError, match="q12' is marked out of 5 in these answers, and out of 4"):
        calibrate(read_responses(remarked), anchor=calibrate(log))


@pytest.mark.parametrize(
    ("model", "kind", "options"), [*KINDS[:2], ("3pl", "gpcm", {}), ("mirt", "sequential", {"dimensions": 2})]
)
def test_an_anchor_keeps_its_steps_places_new_items_and_finds_drift(model, kind, options):
    exam = MarkedExam.of([*MAXIMA, 6], kind)
    first = exam.log(2000).responses.query("item_id != 'q16'")
    anchor = calibrate(read_responses(first), model, **options)
    exam.steps[12] = exam.steps[12] * 0.5 + 0.6
    later = calibrate(exam.log(2000, seed=1, mean=0.5), anchor=anchor)
    assert later.cohort.mean == pytest.approx(0.5, abs=0.1)
    assert later.cohort.drift.query("drifted")["item_id"].tolist() == ["q12"]
    kept = anchor.parameters.drop(12)
    pd.testing.assert_frame_equal(later.parameters.loc[kept.index, kept.columns], kept)
    for item in (12, 16):
        ours = later.response_model().mark_curves(torch.zeros(1, options.get("dimensions", 1)), torch.tensor([[item]]))
        truth = category_chances(kind, exam.slopes[item], exam.steps[item], [0.0])[0]
        np.testing.assert_allclose(ours.chances[: len(truth), 0, 0], truth, atol=0.05)


def test_edited_steps_are_used_and_must_stay_whole():
    bank = calibrate(MarkedExam.of(MAXIMA, "grm").log(300), "grm")
    bank.parameters.loc[9, ["discrimination", "step_1", "step_2"]] = 1.5, -1.0, 0.25
    chances = bank.response_model().mark_curves(torch.tensor([[0.3]]), torch.tensor([[9]])).chances[:3, 0, 0]
    np.testing.assert_allclose(chances, category_chances("grm", 1.5, [-1, 0.25], [0.3])[0], atol=1e-6)
    for value in (np.nan, -2.0):
        bank.parameters.loc[9, "step_2"] = value
        with pytest.raises(UatsError, match="steps of q09"):
            bank.response_model()


def test_simulated_marks_follow_the_bank_and_can_be_calibrated_again():
    exam = MarkedExam.of(MAXIMA * 3)
    bank, abilities = calibrate(exam.log(1500)), np.random.default_rng(1).normal(size=3000)
    run = simulate(bank, abilities=abilities, test_length=10)
    assert 0.93 < (np.abs(run.estimates - abilities) < 1.96 * run.standard_errors).mean() < 0.97
    again = calibrate(read_responses(run.traces.rename(columns={"test": "student_id"})), anchor=bank)
    assert not again.cohort.drift["drifted"].any()
    assert again.cohort.sd == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", ["mixed 3pl", "mixed grm", "mixed mirt"])
def test_the_quick_information_of_a_mostly_binary_bank_is_that_of_its_curves(bank_of, name):
    model, generator = bank_of(name).response_model(), torch.Generator().manual_seed(0)
    ability = 2 * torch.randn(model.prior(9).mean.shape, generator=generator)
    for items in (torch.arange(60)[None], torch.randint(60, (9, 5), generator=generator), torch.tensor([[1]])):
        expected = model.mark_curves(ability, items).information
        torch.testing.assert_close(model.mark_information(ability, items)[0], expected, rtol=1e-3, atol=1e-6)
