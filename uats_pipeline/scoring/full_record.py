"""Each student's ability from all of their responses."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.person_fit import person_fit
from uats_pipeline.simulation.batches import Query, record_batches


@torch.inference_mode()
def full_record_abilities(model: ResponseModel, responses: ResponseMatrix) -> np.ndarray:
    """The ability and its standard error, (2, students)."""
    scores = np.zeros((2, responses.shape[0]))
    for students, _, belief in _full_records(model, responses):
        scores[:, students] = torch.stack([belief.ability, belief.standard_error]).cpu().numpy()
    return scores


@torch.inference_mode()
def full_record_scores(model: ResponseModel, responses: ResponseMatrix) -> pd.DataFrame:
    """By student: `ability`, `standard_error` and `person_fit`."""
    scores = np.zeros((responses.shape[0], 3))
    for students, record, belief in _full_records(model, responses):
        fit = person_fit(model, belief, record.items, record.credit, record.present)
        scores[students] = torch.stack([belief.ability, belief.standard_error, fit], dim=1).cpu().numpy()
    return pd.DataFrame(scores, responses.student_ids, ["ability", "standard_error", "person_fit"])


def _full_records(model: ResponseModel, responses: ResponseMatrix) -> Iterator[tuple[np.ndarray, Query, Posterior]]:
    for students, record in record_batches(responses, model.device):
        yield (
            students,
            record,
            model.update(model.prior(len(students)), record.items, record.credit, record.present.float()),
        )
