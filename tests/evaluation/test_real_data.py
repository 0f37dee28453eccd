import pytest

from tests.helpers import CPU, make_test
from uats_pipeline import calibrate, read_responses
from uats_pipeline.evaluation.folds import assign_folds, query_flags, students_in_role
from uats_pipeline.evaluation.metrics import placements
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.models.matrix import ResponseMatrix


@pytest.mark.parametrize(("name", "guessing"), [("exam_swesat", True), ("nips_edu", True), ("assistments_2009", False)])
def test_adapting_and_then_mirt_each_raise_the_auc_on_validation_students(real_data, name, guessing):
    everyone = ResponseMatrix.from_log(read_responses(real_data / name))
    folds = assign_folds(everyone, 1, 0)
    training, validation = (students_in_role(everyone, folds, 0, role) for role in ("train", "validation"))
    replays = [Replay(validation, query_flags(validation, seed), 10, CPU) for seed in range(3)]

    def auc(selector, bank):
        outcomes = [replay.predict(make_test(selector, bank, 10)) for replay in replays]
        return sum(placements(chances[-1], correct).mean() for chances, correct, _ in outcomes) / len(replays)

    classical = calibrate(training, "2pl")
    assert (
        auc("random", classical)
        < auc("fisher", classical)
        < auc("fisher", calibrate(training, "mirt", guessing=guessing))
    )
