"""NeuralCDM's interaction function (Wang et al., 2020): monotone in every skill, with its own derivative."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

HIDDEN = (128, 64)
LAYERS = ("first", "second", "output")


def respond(
    weights: dict[str, Tensor], proficiency: Tensor, items: Tensor, *, with_gradient: bool = False
) -> tuple[Tensor, Tensor]:
    """The logit of a right answer, and if asked for, its gradient in `proficiency`.

    The input to the layers is ``discrimination (sigmoid(proficiency) - sigmoid(difficulty))`` on the item's
    skills, and 0 on the rest. `proficiency` (..., M) is the student's on the item's M skill places. Layers are
    sigmoid, less one half so that their non-negative weights do not saturate the next layer.
    """
    skills = weights["skills"].long()[items]
    scale = 10 * weights["discrimination"][items].sigmoid()[..., None] * (skills > 0)
    mastery = proficiency.sigmoid()
    inputs = scale * (mastery - embedding(items, weights["difficulty"]).sigmoid())
    rows = embedding(skills, weights["first"])
    first = ((inputs[..., None] * rows).sum(-2) + weights["first_bias"]).sigmoid()
    second = ((first - 0.5) @ weights["second"] + weights["second_bias"]).sigmoid()
    logit = (second - 0.5) @ weights["output"] + weights["output_bias"]
    if not with_gradient:
        return logit, torch.empty(0)
    # Written out, because the selector's training differentiates this gradient again.
    at_first = ((second * (1 - second) * weights["output"]) @ weights["second"].T) * first * (1 - first)
    return logit, (at_first[..., None, :] * rows).sum(-1) * scale * mastery * (1 - mastery)
