"""How well a test recovers known abilities, on simulated students."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.evaluation.simulation import drawn_answers
from uats_pipeline.evaluation.traces import Trace
from uats_pipeline.hashing import mix, salt

_STUDENTS = 1000
_BANDS = [-math.inf, -1.5, -0.5, 0.5, 1.5, math.inf]
_BAND_NAMES = ["below -1.5", "-1.5 to -0.5", "-0.5 to 0.5", "0.5 to 1.5", "above 1.5"]


@torch.no_grad()
def simulate_on_pools(test: AdaptiveTest, pools: list[Pool], seed: int) -> pd.DataFrame:
    """One row per simulated student: `true_ability`, `ability`, `standard_error`.

    They are drawn from the model's population and answer by the model. Each borrows a real student's pool of
    items, so the tests are like those of the replay.
    """
    share = _STUDENTS / sum(len(pool.available) for pool in pools)
    dimensions = test.model.prior(1).mean.shape[1]
    tables = []
    for pool in pools:
        count = math.ceil(share * len(pool.available))
        rows = torch.arange(count, device=pool.items.device) * len(pool.available) // count
        keys = mix(mix(pool.student_keys[rows], salt("recovery", seed)), torch.arange(count, device=rows.device))
        borrowed = replace(pool, items=pool.items[rows], available=pool.available[rows], student_keys=keys)
        truth = np.random.default_rng(int(keys[0]) % 2**63).standard_normal((count, dimensions), np.float32)
        trace = Trace.follow(
            test.run(borrowed, drawn_answers(test.model, borrowed, torch.from_numpy(truth).to(rows.device)))
        )
        columns = {
            "true_ability": truth[:, 0],
            "ability": trace.ability[:, -1],
            "standard_error": trace.standard_error[:, -1],
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def recovery_by_ability(students: pd.DataFrame) -> pd.DataFrame:
    """Bias, RMSE and the coverage of 95% intervals, in each band of true ability and over all."""
    error = students["ability"] - students["true_ability"]
    each = pd.DataFrame({"bias": error, "rmse": error**2, "coverage": error.abs() <= 1.96 * students["standard_error"]})
    band = pd.cut(students["true_ability"], _BANDS, labels=_BAND_NAMES)
    parts = {**dict(list(each.groupby(band, observed=True))), "all": each}
    table = pd.DataFrame([{"band": name, "students": len(part), **part.mean()} for name, part in parts.items()])
    return table.assign(rmse=table["rmse"] ** 0.5)
