import pytest

from tests.helpers import CPU, make_test
from uats_pipeline import calibrate, read_responses
from uats_pipeline.evaluation.folds import assign_folds, students_in_role
from uats_pipeline.evaluation.metrics import on_binary_items, placements
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay


@pytest.mark.parametrize(("name", "guessing"), [("exam_swesat", True), ("nips_edu", True), ("assistments_2009", False)])
@pytest.mark.slow
def test_adapting_and_then_mirt_each_raise_the_auc_on_validation_students(real_data, name, guessing):
    everyone = ResponseMatrix.from_log(read_responses(real_data / name))
    folds = assign_folds(everyone, 2, 0)

    def aucs(fold):
        training, validation = (students_in_role(everyone, folds, fold, role) for role in ("train", "validation"))
        replays = [Replay(validation, query_flags(validation, seed), 10, CPU) for seed in range(3)]
        classical, mirt = calibrate(training, "2pl"), calibrate(training, "mirt", guessing=guessing)
        for selector, bank in (("random", classical), ("fisher", classical), ("fisher", mirt)):
            outcomes = [replay.predict(make_test(selector, bank, 10)) for replay in replays]
            yield sum(on_binary_items(placements, chances[-1], known) for chances, known, _ in outcomes)

    random, fisher, on_mirt = map(sum, zip(aucs(0), aucs(1), strict=True))
    assert random < fisher < on_mirt
