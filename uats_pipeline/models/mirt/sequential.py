"""Partial credit in `mirt`: an item's marks are steps of right or wrong, each met only if the one before was passed."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.models.marks.steps import Steps
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.uncertain_answer import UncertainAnswer

_NO_GUESSING_LOGIT = -30.0


class UncertainMark:
    """As `UncertainAnswer`, for steps whose `logits` (M, ...) share one normal error. Only the first can be guessed.

    Attributes:
        chances, scores, curvatures: For each category, (M + 1, ...).
    """

    def __init__(self, logits: Tensor, variance: Tensor, guessing: Tensor | None) -> None:
        reached, score, curvature = torch.ones_like(logits[0]), torch.zeros_like(logits[0]), torch.zeros_like(logits[0])
        passed, failed = reached.new_ones(()), reached.new_zeros(())
        endings = []
        for logit in logits:
            left = 1 - curvature * variance
            step = UncertainAnswer(torch.addcmul(logit, variance, score), variance * left, guessing)
            ending, (reached, score, curvature) = (
                (reached * chance, score + left * step.score(how), curvature + left.square() * step.curvature(how))
                for how, chance in ((failed, 1 - step.chance), (passed, step.chance))
            )
            endings.append(ending)
            guessing = None
        columns = zip(*endings, (reached, score, curvature), strict=True)
        self.chances, self.scores, self.curvatures = (torch.stack(column) for column in columns)

    @cached_property
    def information(self) -> Tensor:
        return (self.chances * self.scores.square()).sum(0)


class StepColumns:
    """A log with a column for each step, and the way between the items' parameters and the steps'.

    Without `steps`, every item is one step, and nothing is copied.
    """

    def __init__(self, responses: ResponseMatrix, steps: Steps | None, dimensions: int) -> None:
        self.responses, self._steps, self._dimensions = responses, steps, dimensions
        if steps is None:
            return
        count, category = steps.categories.steps.numpy(), steps.categories.of_responses(responses)
        met = np.minimum(category + 1, count[responses.item])
        number = np.arange(met.sum()) - (met.cumsum() - met).repeat(met)
        column = (count.cumsum() - count)[responses.item].repeat(met) + number
        self.responses = responses.regrouped(met, column, number < category.repeat(met), int(count.sum()))
        has_step, is_partial = (
            flags.to(steps.rows.device) for flags in (steps.categories.has_step, steps.categories.is_partial)
        )
        self._item, self._items = has_step.nonzero()[:, 0], len(count)
        self._has_step, self._partial = has_step[steps.rows], is_partial[self._item].nonzero()[:, 0]

    def of_items(self, values: Tensor) -> Tensor:
        """For each step, its item's row."""
        return values if self._steps is None else values[self._item]

    def parameters(self, of_items: Tensor) -> Tensor:
        parameters = self.of_items(of_items)
        if self._steps:
            parameters[self._partial, self._dimensions] += self._steps.offsets[self._has_step].to(parameters)
            parameters[self._partial, self._dimensions + 1 :] = _NO_GUESSING_LOGIT
        return parameters

    def totals(self, values: Tensor) -> Tensor:
        """For each item, the sum of its steps' rows."""
        if self._steps is None:
            return values
        return values.new_zeros(self._items, *values.shape[1:]).index_add_(0, self._item, values)

    def derivatives(self, gradient: Tensor, information: Tensor) -> tuple[Tensor, Tensor]:
        """The items', from the steps'."""
        whole_gradient, whole_information = self.totals(gradient), self.totals(information)
        if steps := self._steps:
            by_step = information.new_zeros(*self._has_step.shape, gradient.shape[1] + 1)
            by_step[self._has_step] = torch.cat([information, gradient[:, None]], dim=1)[
                self._partial, :, self._dimensions
            ]
            shared, own = by_step[..., :-1], by_step[..., self._dimensions].diag_embed()
            rows = torch.cat([whole_information[steps.rows], shared.mT], dim=2), torch.cat([shared, own], dim=2)
            profiled = steps.profile(torch.cat([whole_gradient[steps.rows], by_step[..., -1]], 1), torch.cat(rows, 1))
            whole_gradient[steps.rows], whole_information[steps.rows] = (each.to(gradient) for each in profiled)
        return whole_gradient, whole_information
