"""Students simulated from a bank, for a programme that has parameters and no log."""

import numpy as np
import pandas as pd
import torch

from uats_pipeline.base.hashing import salt
from uats_pipeline.ingest.log import ResponseLog, max_scores, no_options
from uats_pipeline.ingest.simulator import simulated_origin
from uats_pipeline.models.bank import Bank
from uats_pipeline.simulation.virtual_students import population

_MOST_ANSWERS_EACH = 2000


@torch.inference_mode()
def simulate_answers(bank: Bank, students: int, seed: int) -> ResponseLog:
    """Each answers every item or, in a large bank, a random share of them. The bank's items are sorted by id."""
    rng, each = np.random.default_rng(seed), min(len(bank), _MOST_ANSWERS_EACH)
    asked, credits = [], []
    for batch in population(bank.response_model(), len(bank))(students, salt("students of a bank", seed)):
        asked.append(np.sort([rng.choice(len(bank), each, replace=False) for _ in batch.truth]))
        credits.append(batch.answer(torch.from_numpy(asked[-1])).numpy())
    item, credit = np.concatenate(asked).ravel(), np.concatenate(credits).ravel()
    ids = pd.array([f"simulated-{number:0{len(str(students))}}" for number in range(1, students + 1)], str)
    maximum = max_scores(bank.items)[item]
    responses = pd.DataFrame(
        {
            "student_id": ids.repeat(each),
            "item_id": bank.items["item_id"].array.take(item),
            "correct": (credit == 1).view(np.int8),
            "response_time_s": np.nan,
            "order": np.nan,
            "group": pd.array([None], str).repeat(len(item)),
            "score": (credit * maximum).round(4),
            "max_score": maximum,
            "option": no_options(len(item)),
        }
    )
    return ResponseLog(responses, bank.items, **simulated_origin(len(item), f"from the given bank, with seed {seed}"))
