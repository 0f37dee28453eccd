"""One model's bank in one fold, with the selectors and replays that are built on it."""

import torch

from uats_pipeline.administration.interfaces import Selector, SelectorContext
from uats_pipeline.evaluation.folds import query_flags
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.project.results import Results
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.training.early_stopping import Learner
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


class Fold:
    def __init__(self, results: Results, model: str, number: int, device: torch.device) -> None:
        self._results, self._number = results, number
        self._settings = results.dataset.settings
        bank = results.bank(model, number)
        self._context = SelectorContext(bank, bank.response_model(device), self._settings.seed)

    def replay(self, role: str) -> Replay:
        responses = self._results.responses(self._number, role)
        is_query = query_flags(responses, self._settings.seed)
        return Replay(responses, is_query, self._results.protocol().test_length, self._context.model)

    def learner(self, name: str) -> Learner:
        """Not yet trained."""
        return LEARNERS[name](self._context, getattr(self._settings, name))

    def selector(self, name: str) -> Selector:
        """A learned one has its stored weights, unless its name asks for it untrained."""
        if name.endswith(UNTRAINED):
            return self.learner(name.removesuffix(UNTRAINED)).selector
        if name not in LEARNERS:
            return SELECTORS[name](self._context)
        learner = self.learner(name)
        weights, _ = self._results.training(self._context.bank.model, self._number, name)
        learner.network.load_state_dict(weights)
        return learner.selector
