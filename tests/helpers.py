import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from uats_pipeline import read_responses
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.selection.uats import UatsSelector

CHECKOUT = Path(__file__).parents[1]
CPU = torch.device("cpu")
QUICK_DATASET = {"folds": 2, "test_length": 6, "uats.max_epochs": 2, "mirt.dimensions": 2, "mirt.residual_sd": "null"}
ONE_DIMENSION = {"skill_sd": 0, "group_gap": 0}


def uats(*arguments, cwd):
    command = [sys.executable, "-m", "uats_pipeline", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


def answers_of(log):
    return {(row.student_id, row.item_id): row.correct for row in log.responses.itertuples()}


def counts_of(log):
    return {reason or kind: rows for kind, reason, rows, _ in log.audit.to_numpy()}


def log_of_matrix(correct, groups=None):
    """From students x items, with NaN where there is no answer. Ids sort in the matrix's order."""
    student, item = np.nonzero(~np.isnan(np.asarray(correct, dtype=float)))
    frame = pd.DataFrame(
        {
            "student_id": [f"s{index:05}" for index in student],
            "item_id": [f"q{index:04}" for index in item],
            "correct": np.asarray(correct)[student, item].astype(int),
        }
    )
    return read_responses(frame if groups is None else frame.assign(group=np.asarray(groups)[student]))


def draw_answers(rng, logits, guessing=0.0):
    return (rng.random(logits.shape) < guessing + (1 - guessing) * expit(logits)).astype(float)


def whole_bank_pool(students, items):
    return Pool(torch.arange(items)[None], torch.ones(students, items, dtype=torch.bool), torch.arange(students))


def make_selector(name, bank, seed=0):
    """The model and the selector. A learned one gets random weights, so that its features matter."""
    context = SelectorContext(bank, bank.response_model(), seed)
    selector = SELECTORS[name](context)
    if isinstance(selector, UatsSelector):
        scramble(selector.network)
    return context.model, selector


def scramble(network):
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.copy_(0.3 * torch.randn(parameter.shape, generator=generator))
