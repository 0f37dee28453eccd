"""One fold of a stored dataset: its students, and the selectors and tests that are built on one of its banks."""

from functools import cached_property, partial

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import Selector, SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.project.step import Step
from uats_pipeline.project.steps.banks import fold_bank
from uats_pipeline.project.steps.folds import evaluated_constraints, in_role, protocol
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.work import Work
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.exposure import QUICK, with_exposure_cap
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.simulation.virtual_students import on_pools
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.settings import selector_options
from uats_pipeline.training.validation import Validation


class Fold:
    """`test_length` is the protocol's, unless one is given."""

    def __init__(self, work: Work, number: int, model: str, test_length: int | None = None) -> None:
        self._work, self.number, self._seed = work, number, work.settings.seed
        self.test_length = test_length or protocol(work).test_length
        self.bank = inputs.stored_bank(work, fold_bank(model, number))
        aim = inputs.aim(work, partial(in_role, work, number, "train"))
        self.context = SelectorContext(self.bank, self.bank.response_model(work.device), self._seed, aim)
        self._limits = evaluated_constraints(work)
        self.constraints = Constraints.of(self.bank, self._limits, self.context.model)

    @cached_property
    def validation(self) -> Validation:
        responses = in_role(self._work, self.number, "validation")
        return Validation(
            responses, self.test_length, self._seed, self._work.device, self.constraints, self.context.aim
        )

    @cached_property
    def pass_mark(self) -> PassMark | None:
        wanted = self.context.aim.pass_mark
        return PassMark.of(wanted, self.bank, self.context.model) if wanted else None

    def test_students(self, at_most: int | None = None) -> Replay:
        responses = in_role(self._work, self.number, "test")
        responses = responses.sample(at_most, salt("test students", self._seed)) if at_most else responses
        return Replay(responses, query_flags(responses, self._seed), self.test_length, self._work.device)

    def learned(self, name: str, settings_key: str, trained_in: Step | None) -> Selector:
        """With the weights of that step, or else untrained."""
        selector = SELECTORS[name](self.context, **selector_options(getattr(self._work.settings, settings_key)))
        if trained_in:
            selector.network.load_state_dict(self._work[trained_in].weights())  # type: ignore[attr-defined]
        return selector

    def test(self, selector: Selector, nodes: int = 1) -> AdaptiveTest:
        """Any exposure cap is fitted on simulated students who borrow the validation students' pools."""
        test = AdaptiveTest(self.context.model, selector, FixedLength(self.test_length), nodes, self.constraints)
        cap = self._limits.max_exposure
        if cap is None or self.validation.is_empty:
            return test
        return with_exposure_cap(
            test, cap, len(self.bank), partial(on_pools, test.model, self.validation.replays[0].pools), QUICK
        )
