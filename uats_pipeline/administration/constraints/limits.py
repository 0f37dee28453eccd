"""What limits every selector alike: the blueprint, an exposure cap, and a random pick among the best few."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uats_pipeline.administration.constraints.blueprint import Blueprint
from uats_pipeline.administration.constraints.completion import Completion
from uats_pipeline.administration.constraints.planner import Planner
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.administration.masking import first_best
from uats_pipeline.administration.sittings import Allowance, Pool, Sittings, Unasked
from uats_pipeline.base.hashing import mix, salt, uniform
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Estimate, ResponseModel

_ADMISSION, _TOP_K = salt("admission", 0), salt("top k", 0)


@dataclass(frozen=True)
class Constraints:
    """Attributes:
    admission: The chance that each item of the bank is open to a student. It holds exposure to a cap.
    route: For a test that was assembled beforehand: the items that each student is still to be asked, (S, places).
    """

    planner: Planner | None = None
    top_k: int = 1
    admission: Tensor | None = None
    route: Callable[[Sittings], Tensor] | None = None

    @classmethod
    def of(cls, bank: Bank, settings: ConstraintSettings, model: ResponseModel) -> "Constraints":
        """All but the exposure cap, which must be fitted to a selector: see `simulation.exposure`."""
        blueprint = Blueprint.of(bank.items, settings)
        return cls(None if blueprint.is_empty else Planner(blueprint, model), settings.top_k)

    @property
    def blueprint(self) -> Blueprint | None:
        return self.planner.rules.blueprint if self.planner else None

    def allowance(self, pool: Pool, length: int, prior: Estimate) -> Allowance:
        lateness = None
        if self.admission is not None:
            # A set opens or closes as one.
            sets = self.planner.rules.sets if self.planner else None
            drawn_for = sets.stands_for(pool.items) if sets else pool.items
            lateness = uniform(mix(mix(pool.student_keys, _ADMISSION)[:, None], drawn_for)) / self.admission[pool.items]
        allowed: Allowance = (
            Completion.start(self.planner, pool, length, prior, lateness) if self.planner else Unasked(pool.available)
        )
        return allowed if lateness is None else _Rationed(allowed, lateness)

    def planned(self, sittings: Sittings) -> Sittings:
        """Before each stage."""
        if self.planner is None:
            return sittings
        allowance = sittings.allowance
        if self.route:
            return sittings._replace(allowance=allowance.toward(self.route(sittings)))
        if not sittings.stage:
            return sittings
        return sittings._replace(allowance=allowance.replanned(sittings.belief, sittings.active))

    def draw(self, scores: Tensor, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """The score and the slot of each student's pick, both (S, 1). Ineligible slots score minus infinity."""
        if self.top_k == 1:
            return first_best(scores)
        best, slots = (part[:, : self.top_k] for part in scores.sort(dim=1, descending=True, stable=True))
        chance = uniform(mix(mix(sittings.pool.student_keys, _TOP_K), sittings.place))
        rank = (chance * (best > -torch.inf).sum(1)).long()[:, None]
        return best.gather(1, rank), slots.gather(1, rank)


@dataclass(frozen=True)
class _Rationed:
    """A slot is open to a student if its `lateness` is at most 1. If no allowed one is, the least late opens."""

    allowed: Allowance
    lateness: Tensor

    @cached_property
    def eligible(self) -> Tensor:
        least = torch.where(self.allowed.eligible, self.lateness, torch.inf).amin(1, keepdim=True)
        return self.allowed.eligible & (self.lateness <= least.clamp(min=1))

    @property
    def owes(self) -> Tensor | None:
        return self.allowed.owes

    def after(self, slots: Tensor, is_asked: Tensor) -> "_Rationed":
        return _Rationed(self.allowed.after(slots, is_asked), self.lateness)

    def replanned(self, belief: Estimate, is_active: Tensor) -> "_Rationed":
        return _Rationed(self.allowed.replanned(belief, is_active), self.lateness)

    def toward(self, items: Tensor) -> "_Rationed":
        return _Rationed(self.allowed.toward(items), self.lateness)

    def admitting(self, slot: Tensor) -> "_Rationed | None":
        allowed = self.allowed.admitting(slot)
        return _Rationed(allowed, self.lateness) if allowed else None
