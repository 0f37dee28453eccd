"""Choices made on validation students."""

from functools import partial

import numpy as np
import pytest
import torch

from tests.helpers import CPU, draw_answers, log_of_matrix
from uats_pipeline import calibrate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.settings import UatsSettings
from uats_pipeline.training.structure_search import search_structure
from uats_pipeline.training.validation import Validation, Verdict


class Scripted:
    """A learner whose one weight is its epoch, and a validation whose loss is listed by epoch."""

    model = selector = nodes = question_cost = goal = None
    settings = UatsSettings(max_epochs=10, patience=2)

    def __init__(self, losses):
        self.losses, self.network = losses, torch.nn.Linear(1, 1)
        self.train_epoch(None, None, 0)

    def train_epoch(self, responses, test_length, epoch):
        self.network.bias.data.fill_(epoch)
        return 0.0

    def stopping(self, length):
        return None

    def test(self, model, selector, nodes, stopping):
        return None

    def judge(self, test, goal, question_cost):
        return Verdict(self.losses[int(self.network.bias.item())], 0.5)


@pytest.mark.parametrize(("losses", "best", "last"), [([3, 2, 4, 1, 5, 5, 0], 3, 5), ([1, 2, 2, 0], 0, 1)])
def test_the_best_epoch_is_restored_and_may_be_the_untrained_one(losses, best, last):
    scripted = Scripted(losses)
    history = Training(scripted, None, None, scripted).run()
    assert scripted.network.bias.item() == history.query("chosen")["epoch"].item() == best
    assert history["epoch"].max() == last


def test_the_search_finds_planted_guessing_and_a_second_dimension():
    rng = np.random.default_rng(0)
    loadings = np.stack([np.full(40, 2.0), np.tile([1.3, -1.3], 20)])
    everyone = ResponseMatrix.from_log(log_of_matrix(draw_answers(rng, rng.normal(size=(2400, 2)) @ loadings - 1, 0.3)))
    training, validation = (everyone.of_students(everyone.student_ids[part::2]) for part in (0, 1))
    choices = {"dimensions": [1, 2], "guessing": [False, True]}
    bank = search_structure(partial(calibrate, training, "mirt"), choices, Validation(validation, 12, 0, CPU), 0, CPU)
    assert (bank.structure["dimensions"], bank.structure["guessing"], len(bank.candidates)) == (2, True, 3)
