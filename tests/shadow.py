"""An exact shadow test (van der Linden and Reese, 1998), written from the checker's bounds alone."""

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from tests.blueprints import meets


class ShadowSelector:
    """Before each question it finds the most informative whole test that holds what was asked, and asks its best."""

    def __init__(self, bank, checker, length):
        self._model, blueprint, ids = bank.response_model(), checker.blueprint, bank.parameters["item_id"].tolist()
        rows, self._sets = [checker.rows[each] for each in ids], blueprint.get("sets")
        names = [row[self._sets["by"]] for row in rows] if self._sets else []
        self._set_of = np.unique(names, return_inverse=True)[1]
        count, unit = len(ids) + len(set(names)), np.eye(len(ids) + len(set(names)))
        self._rank = np.array([row.get(blueprint.get("order"), 0) for row in rows])
        limits = [(unit[: len(ids)].sum(0), length, length)]
        for bound, weights in checker.bounds:
            limits.append(
                (
                    np.array([weights.get(each, 0) for each in ids]) @ unit[: len(ids)],
                    bound.get("min", 0),
                    bound.get("max", np.inf),
                )
            )
        limits += [(unit[ids.index(each)], 1, 1) for each in blueprint.get("include", [])]
        limits += [
            (unit[at], 0, 0)
            for where in blueprint.get("exclude", [])
            for at, row in enumerate(rows)
            if meets(row, where)
        ]
        limits += [
            (unit[ids.index(first)] - unit[ids.index(each)], 0, 0)
            for first, *rest in blueprint.get("all_or_none", [])
            for each in rest
        ]
        for used in range(len(ids), count):
            members = unit[: len(ids)][self._set_of == used - len(ids)].sum(0)
            limits.append((members - self._sets["min_items"] * unit[used], 0, np.inf))
            limits.append((members - self._sets["max_items"] * unit[used], -np.inf, 0))
        limits += [(unit[len(ids) :].sum(0), self._sets["min"], self._sets["max"])] if self._sets else []
        matrix, low, high = map(np.array, zip(*limits, strict=True))
        self._limits, self._count = LinearConstraint(sparse.csr_array(matrix), low, high), count

    def scores(self, sittings):
        curves = self._model.mark_curves(sittings.belief.mean, sittings.pool.items)
        information = (curves.information * curves.direction[..., 0].square()).numpy()
        return torch.tensor(
            np.array([self._of_one(*each) for each in zip(information, sittings.asked_items.numpy(), strict=True)])
        )

    def _of_one(self, information, asked):
        items, low, high = len(information), np.zeros(self._count), np.ones(self._count)
        if len(asked):
            high[:items] = self._rank >= self._rank[asked[-1]]
            if self._sets:
                high[:items] *= ~np.isin(self._set_of, np.setdiff1d(self._set_of[asked], self._set_of[asked[-1]]))
        low[asked] = high[asked] = 1
        worth = np.r_[information, np.zeros(self._count - items)]
        is_open = milp(-worth, constraints=self._limits, integrality=1, bounds=(low, high)).x[:items] > 0.5
        is_open[asked] = False
        is_open &= self._rank == self._rank[is_open].min()
        if self._sets and len(asked) and (in_set := is_open & (self._set_of == self._set_of[asked[-1]])).any():
            is_open = in_set
        return np.where(is_open, information, -1)


def shadow_errors(bank, checker, length, abilities, seed=0):
    """The posterior SD of each student whom `simulate` would give with this seed."""
    from uats_pipeline.administration.loop import AdaptiveTest
    from uats_pipeline.base.hashing import salt
    from uats_pipeline.simulation.virtual_students import on_items
    from uats_pipeline.stopping import FixedLength

    test = AdaptiveTest(bank.response_model(), ShadowSelector(bank, checker, length), FixedLength(length))
    batches = on_items(
        test.model, torch.arange(len(bank)), torch.tensor(abilities)[:, None].float(), salt("simulated students", seed)
    )
    traces = [batch.take(test) for batch in batches]
    assert not any(
        checker.faults(bank.parameters["item_id"][each].tolist()) for trace in traces for each in trace.items
    )
    return np.concatenate([trace.standard_error[:, -1] for trace in traces])
