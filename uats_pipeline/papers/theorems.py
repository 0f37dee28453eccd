"""The UATS paper's Theorems 4.3 and 4.4 as experiments: on the 2PL, fully soft, and in float64."""

from dataclasses import replace
from itertools import cycle, islice

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.interface import trials
from uats_pipeline.simulation.batches import ReplayBatch
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.bilevel import BilevelSearch
from uats_pipeline.training.objective import descend, query_loss

_MOST_INNER_STEPS = 20
_STEPS_TO_CONVERGE = 300
_OUTER_STEPS, _LEAST_LIPSCHITZ = 300, 1e-3


class SoftProblem:
    """One batch of students at each step of their tests, with the softmax in place of a hard pick."""

    def __init__(self, search: BilevelSearch, batch: ReplayBatch, test_length: int) -> None:
        self._search, self._batch, self._settings = search, batch, replace(search.settings, inner="steps")
        test = AdaptiveTest(search.model, search.selector, FixedLength(test_length))
        self._states = list(test.run(batch.pool, batch.answer))[:-1]

    def gradient_errors(self) -> pd.DataFrame:
        """Theorem 4.3, midway through the test: the hypergradient's relative `error` by `inner_steps`."""
        before = self._states[len(self._states) // 2]
        exact = self._gradient(self._implicit_loss(before))
        counts = range(1, _MOST_INNER_STEPS + 1)
        errors = [(self._gradient(self._loss(before, count)) - exact).norm() / exact.norm() for count in counts]
        return pd.DataFrame({"inner_steps": counts, "error": torch.stack(errors).tolist()})

    def descent(self) -> pd.DataFrame:
        """Theorem 4.4: descent at the rate 1 / 4W: each `step`'s `squared_norm`, their `running_mean`, its `bound`.

        W is the gradient's Lipschitz constant. Whenever a step shows it larger, it is doubled and the step redone. The
        bound is 16 W times the mean fall in each step's own loss, which takes in the theorem's constant.
        """
        parameters, lipschitz = list(self._search.network.parameters()), _LEAST_LIPSCHITZ
        rows: list[tuple[int, float, float]] = []
        for before in islice(cycle(self._states), _OUTER_STEPS):
            start, loss = parameters_to_vector(parameters).detach(), self._loss(before, self._settings.inner_steps)
            gradient = self._gradient(loss)
            while True:
                vector_to_parameters(start - gradient / (4 * lipschitz), parameters)
                after = self._loss(before, self._settings.inner_steps)
                if not (self._gradient(after) - gradient).norm() > gradient.norm() / 4:
                    break
                lipschitz *= 2
            fall = (loss - after).detach() / self._batch.query.present.sum()
            rows.append((len(rows) + 1, float(gradient.square().sum()), 16 * lipschitz * float(fall)))
        table = pd.DataFrame(rows, columns=["step", "squared_norm", "bound"])
        means = table[["squared_norm", "bound"]].expanding().mean()
        return table.assign(running_mean=means["squared_norm"], bound=means["bound"])

    def _relaxed(self, before: Sittings) -> tuple[Tensor, Tensor, Tensor]:
        slots, alpha = self._search.selector.structure_weights(before)
        return self._batch.pool.items_at(slots), self._batch.answer(slots), alpha.softmax(1)

    def _loss(self, before: Sittings, inner_steps: int) -> Tensor:
        settings = replace(self._settings, inner_steps=inner_steps)
        return query_loss(self._search.model, before, *self._relaxed(before), self._batch.query, settings)

    def _implicit_loss(self, before: Sittings) -> Tensor:
        """A Newton step from the inner optimum goes nowhere, but has the implicit function's derivative."""
        model, query, (candidates, answers, weights) = self._search.model, self._batch.query, self._relaxed(before)
        patient = replace(self._settings, inner_steps=_STEPS_TO_CONVERGE)
        optimum = descend(model, before, candidates, answers, weights.detach(), patient)
        correct, counted = torch.cat([before.answers, answers], dim=1), torch.cat([before.was_asked, weights], dim=1)
        items, start = torch.cat([before.asked_items, candidates], dim=1), before.belief.mean
        # The inner problem takes the logits as linear about its start.
        logit, slope = model.linearize(start, items)
        logit, counted = logit + slope[..., 0] * (optimum - start), counted * trials(model, start, items)
        chance, slope = logit.sigmoid(), slope[..., 0]
        curvature = 1 + (counted * chance * (1 - chance) * slope.square()).sum(1, keepdim=True)
        ability = optimum - (optimum + (counted * (chance - correct) * slope).sum(1, keepdim=True)) / curvature.detach()
        logit, slope = model.linearize(start, query.items)
        logit = logit + slope[..., 0] * (ability - start)
        return binary_cross_entropy_with_logits(logit, query.credit.to(logit), query.present.to(logit), reduction="sum")

    def _gradient(self, loss: Tensor) -> Tensor:
        parameters = list(self._search.network.parameters())
        parts = torch.autograd.grad(
            loss / self._batch.query.present.sum(),
            parameters,
            materialize_grads=True,
        )
        return torch.cat([part.flatten() for part in parts])
