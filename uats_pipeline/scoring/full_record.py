"""Each student's ability from all of their responses."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.batches import Query, record_batches


@torch.inference_mode()
def full_record_abilities(model: ResponseModel, responses: ResponseMatrix) -> np.ndarray:
    """The ability and its standard error, (2, students)."""
    scores = np.zeros((2, responses.shape[0]))
    for students, _, belief in full_records(model, responses):
        scores[:, students] = torch.stack([belief.ability, belief.standard_error]).cpu().numpy()
    return scores


@torch.inference_mode()
def for_each_student(
    model: ResponseModel, responses: ResponseMatrix, report: Callable[[Posterior, Query], pd.DataFrame]
) -> pd.DataFrame:
    """The rows that `report` gives for each batch, by `student_id`. It indexes them by their place in the batch."""
    tables = []
    for students, record, belief in full_records(model, responses):
        table = report(belief, record)
        tables.append(table.set_axis(students[table.index]))
    if not tables:
        nothing = torch.zeros(1, 0, device=model.device)
        tables.append(report(model.prior(1), Query(nothing.long(), nothing, nothing.bool()))[:0])
    table = pd.concat(tables).sort_index(kind="stable")
    return table.set_axis(responses.student_ids[table.index].rename("student_id"))


def full_records(model: ResponseModel, responses: ResponseMatrix) -> Iterator[tuple[np.ndarray, Query, Posterior]]:
    for students, record in record_batches(responses, model.device):
        yield (
            students,
            record,
            model.update(model.prior(len(students)), record.items, record.credit, record.present.float()),
        )
