"""Students per second in an epoch of UATS, 20 questions, on a 2PL: python -m benchmarks.training_speed SOURCE..."""

import statistics
import sys
import timeit

import torch

from uats_pipeline import calibrate, read_responses
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.evaluation.folds import assign_folds, students_in_role
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.settings import UatsSettings


def students_per_second(source):
    everyone = ResponseMatrix.from_log(read_responses(source))
    training = students_in_role(everyone, assign_folds(everyone, 1, 0), 0, "train")
    bank = calibrate(training, device="cpu")
    search = uats_search(SelectorContext(bank, bank.response_model(), 0), UatsSettings())
    search.train_epoch(training, 20, 1)  # The first also fits the residual balance, once for all epochs.
    trained = sum(len(batch.students) for batch in search.epoch_batches(training, 20, 2))
    return trained / statistics.median(timeit.repeat(lambda: search.train_epoch(training, 20, 2), number=1, repeat=7))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for source in sys.argv[1:]:
        print(f"{source}: {students_per_second(source):,.0f} students a second")
