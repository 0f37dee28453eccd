"""What some answers say of a student's total on the full form, which is every item of the bank."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import ResponseModel, trials
from uats_pipeline.models.mirt.gaussian_model import GaussianBelief
from uats_pipeline.scoring.settings import marks_to_pass

Totals = TypeVar("Totals", Tensor, np.ndarray)
_ROUNDING = 1e-3
_LIMIT, _NODES, _NODES_AT_ONCE = 5.0, 81, 9


@dataclass(frozen=True)
class Rest:
    """The items that were not asked. Their total's `mean` and `variance` are at each node of ability, (S, nodes).

    Attributes:
        earned: The marks on the items that were asked, (S,).
        most: The marks that are still to be had, (S,).
    """

    earned: Tensor
    most: Tensor
    mean: Tensor
    variance: Tensor


class FullForm:
    """Attributes:
    worth: Each item's maximum mark. It is 0 for one that nobody has answered.
    curve: The expected total at each of the overall abilities in `nodes`.
    """

    def __init__(self, bank: Bank, model: ResponseModel) -> None:
        origin, items = model.prior(1).mean, torch.arange(len(bank), device=model.device)
        worth = max_scores(bank.items) * (bank.evidence > 0)
        self.worth, self.max_marks = origin.new_tensor(worth), float(worth.sum())
        self.nodes = torch.linspace(-_LIMIT, _LIMIT, _NODES).to(origin)
        along = torch.nn.functional.pad(self.nodes[:, None], (0, origin.shape[1] - 1))
        credit = torch.cat([_expected_credit(model, part, items[None]) for part in along.split(_NODES_AT_ONCE)])
        variance = credit * (1 - credit) / trials(model, along, items[None])
        self._moments = torch.cat([credit * self.worth, variance * self.worth.square()]).T.double().contiguous()
        self._whole = self._moments.sum(0)
        self.curve = self._whole[:_NODES].to(origin)
        marks = worth[:, None] * bank.weights.get("floors", torch.ones(1, 1)).clamp(max=1).numpy()
        self.has_whole_marks = np.allclose(marks, marks.round(), atol=0.03)

    def rest(self, items: Tensor, credit: Tensor, present: Tensor) -> Rest:
        """After each student's answers, all (S, K)."""
        asked, worth = self._moments.new_zeros(len(items), 2 * _NODES), self.worth[items].double() * present
        if items.shape[1]:
            weights = present.to(self._moments)
            asked = torch.nn.functional.embedding_bag(items, self._moments, per_sample_weights=weights, mode="sum")
        mean, variance = (self._whole - asked).to(self.nodes).clamp(min=0).chunk(2, dim=1)
        return Rest((worth * credit).sum(1).to(mean), (self.max_marks - worth.sum(1)).to(mean), mean, variance)

    def weights(self, ability: Tensor, error: Tensor) -> Tensor:
        """Of the nodes, for a normal posterior, (S, nodes)."""
        return ((self.nodes - ability[..., None]) / error[..., None]).square().mul(-0.5).clamp(min=-60).softmax(-1)

    def expected_mark(self, ability: Tensor, error: Tensor, rest: Rest) -> Tensor:
        return rest.earned + (self.weights(ability, error) * rest.mean).sum(1)

    def total_at(self, ability: Tensor) -> Tensor:
        """`curve`, between its nodes."""
        place = (ability.clamp(-_LIMIT, _LIMIT) + _LIMIT) * ((_NODES - 1) / (2 * _LIMIT))
        below = place.long().clamp(max=_NODES - 2)
        return self.curve[below].lerp(self.curve[below + 1], place - below)

    def mark_for(self, ability: float) -> float:
        """The pass mark whose boundary is nearest the total that is expected at this ability."""
        total = float(self.total_at(self.nodes.new_tensor(ability)))
        return float(max(round(total + 0.5), 1)) if self.has_whole_marks else round(total, 2)

    def ability_for(self, total: float) -> float:
        """The one at which this total is expected."""
        return float(np.interp(total, self.curve.cummax(0).values.cpu(), self.nodes.cpu()))


def _expected_credit(model: ResponseModel, abilities: Tensor, items: Tensor) -> Tensor:
    """At these overall abilities, with any other dimensions varying as in the population."""
    if abilities.shape[1] == 1:
        return model.linearize(abilities, items)[0].sigmoid()
    others = (torch.arange(abilities.shape[1]) > 0).to(abilities).diag().expand(len(abilities), -1, -1)
    return model.predict(GaussianBelief(abilities, others), items)


@dataclass(frozen=True)
class PassMark:
    """No model fits real students, who also omit items. So that the chances hold for them, `shift` is added to the
    ability, and `widening` multiplies its standard error.
    """

    form: FullForm
    marks: float
    shift: float = 0.0
    widening: float = 1.0

    @classmethod
    def of(cls, pass_mark: float | str, bank: Bank, model: ResponseModel) -> "PassMark":
        form = FullForm(bank, model)
        return cls(form, marks_to_pass(pass_mark, form.max_marks))

    @property
    def boundary(self) -> float:
        """Half way between the highest total that fails and the lowest that passes."""
        return math.ceil(self.marks - 1e-6) - 0.5 if self.form.has_whole_marks else self.marks - _ROUNDING

    @property
    def ability(self) -> float:
        return self.form.ability_for(self.boundary)

    def is_reached_by(self, totals: Totals) -> Totals:
        return totals >= self.marks - _ROUNDING

    def chance(self, ability: Tensor, error: Tensor, rest: Rest) -> Tensor:
        """That the full form's total reaches the mark, with the answers given counted as known, (S,)."""
        return (
            (self.form.weights(ability + self.shift, error * self.widening) * self.chances_at_nodes(rest))
            .sum(1)
            .clamp(0, 1)
        )

    def chances_at_nodes(self, rest: Rest) -> Tensor:
        needed = (self.boundary - rest.earned)[:, None]
        # A node stands for the abilities around it, which matters where a large bank's total is nearly certain.
        blur = torch.gradient(rest.mean, dim=1)[0].square() / 6
        chances = torch.special.ndtr((rest.mean - needed) * (rest.variance + blur + 1e-9).rsqrt())
        is_safe, can_pass = (self.is_reached_by(total)[:, None] for total in (rest.earned, rest.earned + rest.most))
        return chances.masked_fill(is_safe, 1.0) * can_pass

    def chance_in(self, sittings: Sittings) -> Tensor:
        rest = self.form.rest(sittings.asked_items, sittings.answers, sittings.was_asked)
        return self.chance(sittings.belief.ability, sittings.belief.standard_error, rest)
