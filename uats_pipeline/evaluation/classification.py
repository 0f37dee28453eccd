"""Classification accuracy and consistency, which only simulated students can show."""

from collections import deque

import torch
from torch import Tensor

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.simulation.virtual_students import on_items, standard_abilities

_STUDENTS = 1000


@torch.inference_mode()
def simulated_classification(test: AdaptiveTest, pass_mark: PassMark, seed: int) -> dict[str, float]:
    """`accuracy` is against the true ability's side of the pass mark, and `consistency` is between two sittings."""
    truth = standard_abilities(test.model, _STUDENTS, salt("classification", seed))
    items = torch.arange(len(pass_mark.form.worth), device=truth.device)

    def passed(sitting: int) -> Tensor:
        batches = on_items(test.model, items, truth, salt(f"sitting {sitting}", seed))
        ends = (deque(test.run(batch.pool, batch.answer), maxlen=1)[0] for batch in batches)
        return torch.cat([pass_mark.chance_in(end) >= 0.5 for end in ends])

    both, deserved = torch.stack([passed(1), passed(2)]), truth[:, 0] >= pass_mark.ability
    shares = {"accuracy": both == deserved, "consistency": both[0] == both[1]}
    return {name: round(float(flags.float().mean()), 4) for name, flags in shares.items()}
