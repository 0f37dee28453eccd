"""An assembled panel beside UATS's testlets, at equal stages and questions."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import AnswerSource
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.base.hashing import mix, salt, uniform
from uats_pipeline.evaluation.intervals import interval, resampled_means, resampled_metrics
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import simulated_credit
from uats_pipeline.mst.routing import PanelSelector
from uats_pipeline.simulation.query import QUERY_SHARE
from uats_pipeline.simulation.replay import Outcomes
from uats_pipeline.simulation.virtual_students import on_items, standard_abilities

MST, SAME_MODEL, BEST_MODEL = "mst", "same_model", "best_model"
_SIMULATED_STUDENTS, _SIMULATED_QUERIES = 1000, 20
_WANTED_IN_SUPPORT, _LEAST_IN_SUPPORT = 0.575, 0.5


def replayable_items(bank: Bank, students: int, places: int) -> np.ndarray:
    """Bank indices: as many of the most-answered items as keep well over half a panel in a student's support.

    They are at least half as many again as the panel's `places`. Where no such set has even half, it is the whole bank.
    """
    order = np.argsort(-bank.evidence, kind="stable")
    shares = (1 - QUERY_SHARE) * bank.evidence[order] / students
    in_support = shares.cumsum() / np.arange(1, len(order) + 1)
    count = min(max(int((in_support >= _WANTED_IN_SUPPORT).sum()), 3 * places // 2), len(order))
    return np.sort(order[:count] if in_support[count - 1] >= _LEAST_IN_SUPPORT else order)


@torch.inference_mode()
def follow_routes(
    test: AdaptiveTest, pool: Pool, answer: AnswerSource, held_back: Tensor | None = None
) -> pd.DataFrame:
    """One row per student: `panel`, `route`, and the shares of their slots `replaced`, and `unanswered` among those.

    `held_back` (S, K) lists the items that a student answered but that a replay may not ask.
    """
    selector, modules, wanted = cast(PanelSelector, test.selector), [], []
    for sittings in test.run(pool, answer):
        if sittings.stage < test.stages:
            panel, module = selector.module(sittings)
            modules.append(module + 1)
            wanted.append(selector.module_items(sittings))
    planned = torch.cat(wanted, dim=1)
    is_replaced = (planned != sittings.asked_items) | ~sittings.was_asked
    answered = torch.where(pool.available, pool.items, -1)
    answered = answered if held_back is None else torch.cat([answered, held_back], dim=1)
    is_unanswered = ~(planned[..., None] == answered[:, None]).any(2)
    return pd.DataFrame(
        {
            "panel": panel.cpu().numpy() + 1,
            "route": ["-".join(map(str, route)) for route in torch.stack(modules, dim=1).tolist()],
            "replaced": is_replaced.double().mean(1).cpu().numpy(),
            "unanswered": is_unanswered.double().mean(1).cpu().numpy(),
        }
    )


@torch.inference_mode()
def simulate_design(
    test: AdaptiveTest, bank: Bank, items: np.ndarray, name: str, seed: int
) -> tuple[pd.DataFrame, ...]:
    """A replay's predictions and traces, for students who answer by the model and can be asked any of `items`.

    Each also answers 20 items afresh, to be predicted. The predictions hold the `squared_error` of the ability.
    """
    model, key = test.model, salt(name, seed)
    truth = standard_abilities(model, _SIMULATED_STUDENTS, key)
    weights = bank.evidence.astype(float)
    drawn = np.random.default_rng(key % 2**63).choice(
        len(bank), (len(truth), _SIMULATED_QUERIES), p=weights / weights.sum()
    )
    queries, start, predictions, traces = torch.as_tensor(drawn, device=model.device), 0, [], []
    for batch in on_items(model, torch.as_tensor(items, device=model.device), truth, key):
        numbers, start = np.arange(start, start + len(batch.truth)), start + len(batch.truth)
        query, ids = queries[torch.from_numpy(numbers)], np.array([f"{name} {number}" for number in numbers])
        luck = uniform(mix(batch.pool.student_keys[:, None], -1 - torch.arange(query.shape[1], device=model.device)))
        credit, columns = simulated_credit(model, batch.truth, query, luck).flatten().cpu().numpy(), {}
        outcomes = Outcomes(credit, ~bank.has_partial_credit[drawn[numbers].ravel()])
        for sittings in test.run(batch.pool, batch.answer):
            columns[f"after_{sittings.stage}"] = model.predict(sittings.belief, query)
        columns["squared_error"] = (sittings.belief.ability - batch.truth[:, 0]).square()[:, None].expand_as(query)
        flat = {column: values.flatten().cpu().numpy() for column, values in columns.items()}
        predictions.append(pd.DataFrame({"student_id": ids.repeat(query.shape[1])} | outcomes.columns | flat))
        row, place = sittings.was_asked.cpu().numpy().nonzero()
        traces.append(pd.DataFrame({"student_id": ids[row], "item_id": sittings.asked_items.cpu().numpy()[row, place]}))
    return pd.concat(predictions, ignore_index=True), pd.concat(traces, ignore_index=True)


def margins(designs: Iterable[tuple[str, dict[str, pd.DataFrame]]], students: pd.Index, seed: int) -> pd.DataFrame:
    """From each design's predictions by method: one row per `design`, `method` and `metric`, at the end of the test.

    `gap`, `gap_low` and `gap_high` are against the assembled panel. The design ``all`` is the mean over designs.
    `students` holds everyone in any design, so that all designs share their resamples.
    """
    final: dict[tuple[str, str, str], np.ndarray] = {}
    for design, methods in designs:
        for method, predictions in methods.items():
            last = predictions.filter(like="after_").iloc[:, -1].rename("after_0")
            metrics = resampled_metrics(
                predictions.filter(["student_id", "correct", "credit"]).join(last), seed, students=students
            )
            final |= {(design, method, name): metrics[name][:, 0] for name in ("accuracy", "auc", "log_loss")}
            if "squared_error" in predictions:
                errors = resampled_means(predictions[["squared_error"]], predictions["student_id"], seed, students)
                final[design, method, "rmse"] = np.sqrt(errors[:, 0])
    for method, metric in dict.fromkeys(key[1:] for key in final):
        final["all", method, metric] = np.mean(
            [each for key, each in final.items() if key[1:] == (method, metric)], axis=0
        )
    rows = [(*key, *interval(values), *interval(values - final[key[0], MST, key[2]])) for key, values in final.items()]
    return pd.DataFrame(
        rows, columns=["design", "method", "metric", "value", "low", "high", "gap", "gap_low", "gap_high"]
    )
