"""The part of the E-step that is about items with partial credit."""

import torch
from torch import Tensor

from uats_pipeline.models.algebra.products import ResponseProducts
from uats_pipeline.models.marks.steps import Steps
from uats_pipeline.models.matrix import ResponseMatrix

# An answer fills one of its item's columns, so even a complete log is mostly zeros here.
_DENSE_ABOVE = 0.12


class MarkedResponses:
    """Shapes: J items with partial credit, C categories, and N nodes of the grid.

    Attributes:
        others: The responses to the items that are right or wrong.
        products: The rest, with a column for each category and item.
        chances: (C, J, N), as of the last `log_likelihoods`.
        basis: The derivative of their logs in each parameter, the offsets last, (C, J, N, P + M).
    """

    def __init__(self, responses: ResponseMatrix, steps: Steps) -> None:
        self.steps, categories = steps, steps.categories
        is_partial, category = categories.is_partial.numpy(), categories.of_responses(responses)
        is_ours, count = is_partial[responses.item], len(steps.rows)
        self.others = responses.regrouped(~is_ours, responses.item[~is_ours], category[~is_ours], responses.shape[1])
        column = (category * count + (is_partial.cumsum() - 1)[responses.item])[is_ours]
        by_category = responses.regrouped(is_ours, column, column * 0, count * categories.shares.shape[1])
        self.products = ResponseProducts(by_category, steps.rows.device, _DENSE_ABOVE)

    def log_likelihoods(self, parameters: Tensor, grid: Tensor) -> Tensor:
        """Of each student's marks, (students, N). `parameters` (items, P) start with the slope and the intercept."""
        own, scheme = parameters[self.steps.rows].float(), self.steps.scheme
        items = torch.arange(len(own), device=own.device)[:, None]
        logits = scheme.step_logits(torch.addr(own[:, 1:2], own[:, 0], grid), items)
        log_chances = scheme.curve.log_chances(logits)
        self.chances = log_chances.exp()
        one_at_a_time = torch.eye(len(logits), device=own.device)[:, None, None]
        by_step = scheme.curve.scores(logits[..., None], self.chances[..., None], one_at_a_time)
        by_logit = by_step.sum(-1, keepdim=True)
        by_guessing = by_logit.new_zeros(*self.chances.shape, own.shape[1] - 2)
        self.basis = torch.cat([by_logit * grid[:, None], by_logit, by_guessing, by_step], dim=-1)
        return self.products.observed @ log_chances.flatten(0, 1)

    def totals(self, by_student: Tensor) -> Tensor:
        """Over the students in each category of each item, (C, J, X)."""
        return (self.products.observed_t @ by_student).unflatten(0, self.chances.shape[:2])

    def derivatives(self, posterior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The attempts at each node (J, N), and the gradient and the information in all P + M parameters."""
        counts = self.totals(posterior)
        attempts, basis = counts.sum(0), self.basis.transpose(0, 1).flatten(1, 2).double()
        counts, expected = (each.transpose(0, 1).flatten(1).double() for each in (counts, attempts * self.chances))
        return attempts, (counts[:, None] @ basis)[:, 0], (basis * expected[..., None]).mT @ basis
