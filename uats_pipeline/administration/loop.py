"""The one test loop. Replay, simulation and training differ only in where its answers come from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import AnswerSource, Selector, StoppingRule
from uats_pipeline.administration.sittings import Pool, Sittings, StopReason
from uats_pipeline.models.interface import ResponseModel


@dataclass(frozen=True)
class AdaptiveTest:
    """A response model, a selector and a stopping rule, run over a batch of students at once."""

    model: ResponseModel
    selector: Selector
    stopping: StoppingRule

    def run(self, pool: Pool, answer: AnswerSource) -> Iterator[Sittings]:
        """The state before any question, and after each step.

        Finished students stay in the batch, masked, so that no step waits on the device for a count.
        """
        sittings = self.start(pool)
        yield sittings
        for _ in range(self.stopping.max_questions):
            slots = self.choose(sittings)
            sittings = self.record(sittings, slots, answer(slots))
            yield sittings

    def start(self, pool: Pool) -> Sittings:
        students = len(pool.available)
        belief = self.model.prior(students)
        nothing = belief.mean.new_zeros(students, 0)
        running = pool.items.new_full((students,), StopReason.NOT_STOPPED)
        return self._stop(Sittings(belief, pool, pool.available, nothing.long(), nothing, nothing.bool(), running))

    def choose(self, sittings: Sittings) -> Tensor:
        """The slot to ask each student next, (S, 1). Ties go to the first."""
        with torch.no_grad():
            scores = self.selector.scores(sittings)
        # Finite scores make even the worst eligible slot beat every ineligible one.
        return torch.where(sittings.eligible, scores.nan_to_num(), -torch.inf).max(1, keepdim=True).indices

    def record(self, sittings: Sittings, slots: Tensor, correct: Tensor) -> Sittings:
        """The state after these answers. Those of finished students are ignored."""
        items, active = sittings.pool.items_at(slots), sittings.active[:, None]
        correct = (correct * active).to(sittings.answers.dtype)
        updated = replace(
            sittings,
            belief=self.model.update(sittings.belief, items, correct, active.to(correct.dtype)),
            eligible=sittings.eligible.scatter(1, slots, False),
            asked_items=torch.cat([sittings.asked_items, items], dim=1),
            answers=torch.cat([sittings.answers, correct], dim=1),
            was_asked=torch.cat([sittings.was_asked, active], dim=1),
        )
        return self._stop(updated)

    def _stop(self, sittings: Sittings) -> Sittings:
        reason = torch.where(sittings.active, self.stopping.reasons(sittings), sittings.stop_reason)
        # amax over bytes is several times faster than any() on the CPU.
        exhausted = (reason == StopReason.NOT_STOPPED) & (sittings.eligible.view(torch.uint8).amax(1) == 0)
        return replace(sittings, stop_reason=reason.masked_fill(exhausted, StopReason.NO_ITEMS_LEFT))
