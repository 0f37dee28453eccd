"""One fold of a stored dataset: its students, and the banks, selectors and tests that are built on them."""

from functools import cache, cached_property

import pandas as pd
import torch

from uats_pipeline.administration.interfaces import Selector, SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.comparison import Method
from uats_pipeline.evaluation.folds import query_flags
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.project.methods import candidate_methods
from uats_pipeline.project.results import Results
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.early_stopping import Learner
from uats_pipeline.training.registry import LEARNERS, UNTRAINED
from uats_pipeline.training.validation import Validation


class Fold:
    def __init__(self, results: Results, number: int, device: torch.device) -> None:
        self._results, self._number, self._device = results, number, device
        self._settings, self._test_length = results.dataset.settings, results.protocol().test_length
        self._context = cache(self._load_context)

    @cached_property
    def validation(self) -> Validation:
        responses = self._results.responses(self._number, "validation")
        return Validation(responses, self._test_length, self._settings.seed, self._device)

    @cached_property
    def test_students(self) -> Replay:
        responses = self._results.responses(self._number, "test")
        return Replay(responses, query_flags(responses, self._settings.seed), self._test_length, self._device)

    def learner(self, method: Method) -> Learner:
        """Not yet trained."""
        return LEARNERS[method.selector](self._context(method.model), getattr(self._settings, method.selector))

    def test(self, method: Method) -> AdaptiveTest:
        return AdaptiveTest(self._context(method.model).model, self._selector(method), FixedLength(self._test_length))

    def choose(self) -> pd.DataFrame:
        """One row per candidate method, with its `validation_loss`. The lowest is `chosen`."""
        tests = {method: self.test(method) for method in candidate_methods(self._settings)}
        rows = [(*method, self.validation.judge(test.model, test.selector).loss) for method, test in tests.items()]
        table = pd.DataFrame(rows, columns=[*Method._fields, "validation_loss"])
        return table.assign(chosen=table.index == table["validation_loss"].idxmin())

    def _selector(self, method: Method) -> Selector:
        """A learned one has its stored weights, unless its name asks for it untrained."""
        model, name = method
        if name.endswith(UNTRAINED):
            return self.learner(Method(model, name.removesuffix(UNTRAINED))).selector
        if name not in LEARNERS:
            return SELECTORS[name](self._context(model))
        learner = self.learner(method)
        learner.network.load_state_dict(self._results.training(model, self._number, name)[0])
        return learner.selector

    def _load_context(self, model: str) -> SelectorContext:
        bank = self._results.bank(model, self._number)
        return SelectorContext(bank, bank.response_model(self._device), self._settings.seed)
