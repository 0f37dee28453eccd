"""The one test loop. Replay, simulation, training and a live sitting differ only in where answers come from."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import AnswerSource, Selector, StoppingRule
from uats_pipeline.administration.masking import first_best, masked
from uats_pipeline.administration.sittings import Pool, Sittings, StopReason, Testlet, Unasked
from uats_pipeline.models.interface import ResponseModel


@dataclass(frozen=True)
class AdaptiveTest:
    """A response model, a selector and a stopping rule, run over a batch of students at once.

    A stage has `nodes` question nodes, which pick in turn with no answer seen in between. One node is a CAT.
    """

    model: ResponseModel
    selector: Selector
    stopping: StoppingRule
    nodes: int = 1
    constraints: Constraints = Constraints()

    @property
    def stages(self) -> int:
        return -(-self.stopping.max_questions // self.nodes)

    def run(self, pool: Pool, answer: AnswerSource) -> Iterator[Sittings]:
        """The state before any question, and after each stage.

        Finished students stay in the batch, masked, so that no step waits on the device for a count.
        """
        sittings = self.start(pool)
        yield sittings
        for _ in range(self.stages):
            sittings, testlet = self.pick(sittings)
            sittings = self.record(sittings, testlet, answer(testlet.slots))
            yield sittings

    def start(self, pool: Pool) -> Sittings:
        students = len(pool.available)
        belief = self.model.prior(students)
        nothing, zeros = belief.mean.new_zeros(students, 0), pool.items.new_zeros(students)
        allowance = self.constraints.allowance(pool, self.stopping.max_questions, belief)
        asked = nothing.long(), nothing, nothing.bool()
        return self._stop(Sittings(belief, belief, (), pool, allowance, *asked, zeros, zeros))

    def pick(self, sittings: Sittings) -> tuple[Sittings, Testlet]:
        """Fill the next stage."""
        sittings, testlet = self.give(sittings, *self.choose(sittings))
        for _ in range(1, self.nodes):
            if sittings.place < self.stopping.max_questions:
                sittings, testlet = self.give(sittings, *self.choose(sittings))
        return sittings, testlet

    def choose(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """Each student's slot at the next node, and whether it is asked, both (S, 1). Ties go to the first."""
        eligible, owes = sittings.allowance.eligible, sittings.allowance.owes
        if sittings.testlet is None and (shortlisted := self._best_of_shortlist(sittings)) is not None:
            return shortlisted, sittings.active.unsqueeze(1)
        width = eligible.shape[1]
        # Finite scores make even the worst eligible slot beat every ineligible one.
        scores = self.selector.scores(sittings).detach().nan_to_num()
        has_zero_edge = scores.shape[1] > width
        of_slots = masked(scores[:, :width] if has_zero_edge else scores, eligible)
        best, slots = self.constraints.draw(of_slots, sittings)
        if sittings.testlet is None:
            return slots, sittings.active.unsqueeze(1)
        goes_on = best > -torch.inf
        if has_zero_edge:
            goes_on &= (best >= scores[:, width:]) | (False if owes is None else owes[:, None])
        return slots, goes_on & sittings.testlet.is_asked[:, -1:]

    def give(self, sittings: Sittings, slots: Tensor, is_asked: Tensor) -> tuple[Sittings, Testlet]:
        """Add one node's pick to the stage."""
        testlet = Testlet(slots, sittings.pool.items_at(slots), is_asked)
        if sittings.testlet is not None:
            testlet = Testlet(*(torch.cat(parts, dim=1) for parts in zip(sittings.testlet, testlet, strict=True)))
        return sittings._replace(allowance=sittings.allowance.after(slots, is_asked), testlet=testlet), testlet

    def record(self, sittings: Sittings, testlet: Testlet, credit: Tensor) -> Sittings:
        """The state after the answers to a stage. Those to nodes that asked nothing are ignored."""
        weights = testlet.is_asked.type_as(sittings.answers)
        credit = weights * credit
        was_asked = torch.cat([sittings.was_asked, testlet.is_asked], dim=1)
        updated = Sittings(
            belief=self.model.update(sittings.belief, testlet.items, credit, weights),
            prior=sittings.prior,
            earlier=(*sittings.earlier[-1:], sittings.belief),
            pool=sittings.pool,
            allowance=sittings.allowance,
            asked_items=torch.cat([sittings.asked_items, testlet.items], dim=1),
            answers=torch.cat([sittings.answers, credit], dim=1),
            was_asked=was_asked,
            questions=was_asked.sum(1),
            stop_reason=sittings.stop_reason,
            stage=sittings.stage + 1,
        )
        return self._stop(updated)

    def _best_of_shortlist(self, sittings: Sittings) -> Tensor | None:
        """None unless every student's best slot is sure to be on the selector's shortlist."""
        shortlist = getattr(self.selector, "sure_shortlist", None)
        is_free = isinstance(sittings.allowance, Unasked) and self.constraints.top_k == 1
        if not (shortlist and is_free and (few := shortlist(sittings))):
            return None
        best, place = first_best(masked(few.scores, sittings.eligible.gather(1, few.slots)))
        return few.slots.gather(1, place) if (best > few.ceiling).all() else None

    def _stop(self, sittings: Sittings) -> Sittings:
        too_soon = sittings.place < min(self.stopping.earliest_stop, sittings.pool.assured)
        if too_soon and self.constraints.planner is None:
            return sittings
        if sittings.stage < self.stages:
            sittings = self.constraints.planned(sittings)
        reason, owes = self.stopping.reasons(sittings), sittings.allowance.owes
        if owes is not None:
            reason = reason * ~owes
        if sittings.stage == self.stages:
            # Testlets that ended early leave the test short of its length.
            otherwise = torch.where(
                _has_items(sittings) | (sittings.questions == sittings.place),
                StopReason.LENGTH_REACHED,
                StopReason.NO_ITEMS_LEFT,
            )
        else:
            otherwise = torch.where(_has_items(sittings), _NOT_STOPPED, _NO_ITEMS_LEFT)
        reason = torch.where(reason.bool(), reason, otherwise)
        return sittings._replace(stop_reason=torch.where(sittings.active, reason, sittings.stop_reason))


_NOT_STOPPED, _NO_ITEMS_LEFT = int(StopReason.NOT_STOPPED), int(StopReason.NO_ITEMS_LEFT)


def _has_items(sittings: Sittings) -> Tensor:
    # amax over bytes is several times faster than any() on the CPU.
    return sittings.eligible.view(torch.uint8).amax(1).view(torch.bool)
