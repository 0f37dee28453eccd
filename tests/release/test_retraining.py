import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import declare, draw_answers, log_of_matrix, run_steps, uats
from uats_pipeline import calibrate, load_release, read_responses
from uats_pipeline.evaluation.full_record import full_record_abilities
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.release.linking import link
from uats_pipeline.release.promotion import in_holdout
from uats_pipeline.release.shelf import Shelf

QUICK = {"selectors": "fisher", "mst": {"designs": []}, "test_length": 10}
ITEMS = np.random.default_rng(0).normal([[1.3], [0], [0]], [[0.3], [0.7], [1]], (3, 40))


def cohort(seed, mean=0.0, students=1500, second=0.0, drift=0.0):
    rng = np.random.default_rng(seed)
    ability = rng.normal([mean, 0], 1, (students, 2)) * [1, second]
    log = log_of_matrix(draw_answers(rng, ability @ ITEMS[:2] + ITEMS[2] + drift * (np.arange(40) < 4)))
    return read_responses(
        log.responses.assign(student_id=f"{seed}" + log.responses["student_id"]),
        items=log.items.assign(skills=["a", "b"] * 20),
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("2pl", {}),) * 2,
        (("3pl", {}), ("2pl", {})),
        (("mirt", {"dimensions": 2}),) * 2,
        (("2pl", {}), ("mirt", {"dimensions": 3})),
        (("mirt", {"dimensions": 3}), ("2pl", {})),
        (("neuralcdm", {}),) * 2,
    ],
    ids=lambda model: model[0],
)
def test_an_abler_cohort_leaves_the_old_students_scores_and_drifted_items_are_left_out(before, after):
    second = float("mirt" in (before[0], after[0]))
    first, later = cohort(1, second=second), cohort(2, 0.5, second=second, drift=1.2)
    old, new = calibrate(first, before[0], **before[1]), calibrate(later, after[0], **after[1])
    linked = link(new, old)
    students = ResponseMatrix.from_tables(first.responses.query("item_id >= 'q0004'"), first.items)
    was, unlinked, now = (full_record_abilities(bank.response_model(), students)[0] for bank in (old, new, linked.bank))
    assert linked.check.passed
    assert linked.items.query("drifted")["item_id"].tolist() == ["q0000", "q0001", "q0002", "q0003"]
    assert (unlinked - was).mean() < -0.3
    assert abs((now - was).mean()) < 0.05
    assert before != after or np.abs(now - was).mean() < 0.06


def test_linking_undoes_a_rotation():
    old = calibrate(cohort(1, second=1), "mirt", dimensions=3)
    turn = torch.linalg.qr(torch.randn(3, 3, generator=torch.Generator().manual_seed(0))).Q
    turned = type(old)(**vars(old) | {"weights": old.weights | {"loadings": old.weights["loadings"] @ turn}})
    linked = link(turned, old).bank
    torch.testing.assert_close(linked.weights, old.weights, atol=1e-3, rtol=0)
    np.testing.assert_allclose(linked.parameters["difficulty"], old.parameters["difficulty"], atol=1e-2)


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    declare(folder, cohort(1), **QUICK)
    run_steps(folder)
    return folder


@pytest.fixture
def retrain(first_release, tmp_path):
    shutil.copytree(first_release, tmp_path, dirs_exist_ok=True)

    def run(responses, **settings):
        declare(tmp_path, responses, **QUICK | settings)
        run_steps(tmp_path)
        return Shelf(tmp_path / "output/exam")

    return run


def test_a_grown_log_is_promoted_on_the_same_scale_and_can_be_rolled_back(retrain, first_release, tmp_path):
    shelf = retrain(pd.concat([cohort(1).responses, cohort(2, 0.5).responses]))
    assert shelf.current() == shelf.names()[1]
    old, new = (load_release(tmp_path / "output/exam", version).score(cohort(1))["ability"] for version in (1, None))
    assert (new - old).abs().mean() < 0.05
    before, after = (pd.read_parquet(folder / "output/exam/folds.parquet") for folder in (first_release, tmp_path))
    assert len(before.merge(after)) == len(before)
    assert "0001-" in uats("rollback", "exam", cwd=tmp_path).stdout
    assert run_steps(tmp_path) == []
    assert shelf.current() == shelf.names()[0]
    assert "No release was current before" in uats("rollback", "exam", cwd=tmp_path).stderr


@pytest.mark.parametrize("damage", ["a fifth flipped", "all flipped", "shuffled", "training students flipped"])
def test_a_retrain_on_corrupted_labels_is_not_promoted(retrain, tmp_path, damage):
    log, rng = cohort(1), np.random.default_rng(0)
    matrix, correct = ResponseMatrix.from_log(log), log.responses["correct"].to_numpy()
    share = {
        "a fifth flipped": 0.2,
        "all flipped": 1,
        "training students flipped": 0.2 * ~in_holdout(matrix)[matrix.student],
    }
    correct = correct ^ (rng.random(len(correct)) < share[damage]) if damage in share else rng.permutation(correct)
    shelf = retrain(log.responses.assign(correct=correct))
    assert [shelf.current()] == shelf.names()[:-1]
    if damage == "all flipped":
        listing = uats("releases", "exam", cwd=tmp_path).stdout
        assert all(words in listing for words in ("current", "not promoted", "items drifted"))
        assert "0002-" in uats("promote", "exam", "2", cwd=tmp_path).stdout


def test_a_worse_selector_is_not_promoted_and_a_shorter_test_is(retrain):
    assert retrain(cohort(1, students=6000), selectors="random").current().startswith("0001")
    assert retrain(None, test_length=5).current().startswith("0003")


def test_a_change_of_settings_that_reuses_the_bank_is_promoted(retrain):
    assert retrain(None, constraints={"top_k": 3}).current().startswith("0002")


def test_the_holdouts_answers_reach_no_fitted_part(first_release, tmp_path):
    log = cohort(1)
    matrix = ResponseMatrix.from_log(log)
    declare(
        tmp_path, log.responses.assign(correct=log.responses["correct"] ^ in_holdout(matrix)[matrix.student]), **QUICK
    )
    run_steps(tmp_path)
    ours, theirs = (load_release(folder / "output/exam").manifest for folder in (tmp_path, first_release))
    assert all(
        ours["files"][name] == theirs["files"][name] for name in ("weights.safetensors", "mastery_priors.parquet")
    )
    assert ours["metrics"] != theirs["metrics"]
