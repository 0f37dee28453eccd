"""A panel as a selector, so that a multistage test runs in the one test loop."""

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.base.hashing import mix, salt, uniform
from uats_pipeline.mst.panels import Panels
from uats_pipeline.stopping.fixed_length import FixedLength

_PANEL = salt("panel", 0)
_COMPARED_AT = (-1.5, 0.0, 1.5)


class PanelSelector:
    """Asks the items of the student's module. One that is not eligible gives its place to the likest that is."""

    def __init__(self, context: SelectorContext, panels: Panels) -> None:
        model, modules = context.model, panels.modules.sort_values(["panel", "stage", "module"], kind="stable")
        self.design, self._by_ability = panels.design, panels.routing == "ability"
        self._panels = int(modules["panel"].max())
        index = pd.Index(context.bank.parameters["item_id"]).get_indexer(modules["item_id"])
        items = torch.as_tensor(index, device=model.device).view(self._panels, -1, self.design.module_length)
        self._items = items.split(list(self.design.widths), dim=1)
        self._starts = [
            torch.tensor(
                rows["ability_from" if self._by_ability else "score_from"].to_numpy(float), device=model.device
            )
            .float()
            .view(self._panels, -1, self.design.widths[stage - 1])
            for stage, rows in panels.cuts.groupby("stage")
        ]
        points = model.prior(len(_COMPARED_AT)).mean.clone()
        points[:, 0] = points.new_tensor(_COMPARED_AT)
        logit, _ = model.linearize(points, torch.arange(len(context.bank), device=model.device)[None])
        self._curves, self._worth = logit.contiguous(), points.new_tensor(context.bank.marks_worth)

    def scores(self, sittings: Sittings) -> Tensor:
        module, candidates = self.module_items(sittings), sittings.pool.items
        wanted = module[:, sittings.node, None]
        distance = self._curves.new_zeros(len(wanted), candidates.shape[1])
        for logits in self._curves:
            gap = logits[candidates] - logits[wanted]
            distance.addcmul_(gap, gap)
        scores = distance.add_(1).reciprocal_().add_(candidates == wanted)
        for later in module[:, sittings.node + 1 :].unbind(1):
            scores = scores - (candidates == later[:, None]).to(scores)
        return scores

    def module_items(self, sittings: Sittings) -> Tensor:
        """Of each student's module in the next stage, (S, module length)."""
        return self._items[sittings.stage][self.module(sittings)]

    def items_to_come(self, sittings: Sittings) -> Tensor:
        """Those of the next module, and of the like modules after it, (S, places)."""
        panel, module = self.module(sittings)
        later = self._items[sittings.stage :]
        return torch.cat([items[panel, module.clamp(max=items.shape[1] - 1)] for items in later], dim=1)

    def module(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """Each student's panel, and their module in the next stage, both from 0. The first is drawn at random."""
        widths = self.design.widths
        draw = (uniform(mix(sittings.pool.student_keys, _PANEL)).double() * self._panels * widths[0]).long()
        panel, module = draw // widths[0], draw % widths[0]
        route = module
        # Routing by ability does not depend on the route, so only its last step matters.
        for stage in range(max(sittings.stage, 1) if self._by_ability else 1, sittings.stage + 1):
            standing = sittings.belief.ability if self._by_ability else self._raw_score(sittings, stage)
            module = (standing[:, None] >= self._starts[stage - 1][panel, route]).sum(1) - 1
            route = route * widths[stage] + module
        return panel, module

    def _raw_score(self, sittings: Sittings, stages: int) -> Tensor:
        marks = (sittings.answers * self._worth[sittings.asked_items])[:, : stages * self.design.module_length]
        # Thirds of a maximum must add up to whole marks.
        return marks.sum(1) + 1e-4


def multistage_test(context: SelectorContext, panels: Panels, constraints: Constraints | None = None) -> AdaptiveTest:
    """The panels obey the blueprint already. Give `constraints` where items may have to be replaced."""
    selector = PanelSelector(context, panels)
    for_replacements = Constraints(constraints.planner if constraints else None, route=selector.items_to_come)
    length = FixedLength(selector.design.questions)
    return AdaptiveTest(context.model, selector, length, selector.design.module_length, for_replacements)
