"""The classical selector for a pass decision, against which a test with a pass mark is compared."""

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.overall import overall_curves


class InformationAtCut:
    """Asks the items in order of their Fisher information at one ability."""

    def __init__(self, context: SelectorContext, ability: float) -> None:
        model = context.model
        items = torch.arange(len(context.bank), device=model.device)
        self._information = overall_curves(model, model.prior(1).mean.new_tensor([ability]), items)[1][0]

    def scores(self, sittings: Sittings) -> Tensor:
        return self._information[sittings.pool.items].expand_as(sittings.eligible)
