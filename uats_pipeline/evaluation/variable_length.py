"""What each stopping rule would have made of a replayed CAT.

Picks do not depend on when a test stops, so a rule's test is the start of the longest one. As in a live sitting, it
does not end while it is short of a content minimum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import StoppingRule
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.evaluation.lengths import by_student
from uats_pipeline.evaluation.metrics import log_losses, on_binary_items, placements
from uats_pipeline.models.overall import NormalEstimate
from uats_pipeline.simulation.replay import Outcomes, chances_by_length
from uats_pipeline.stopping.registry import STOPPING_RULES
from uats_pipeline.stopping.settings import StoppingSettings

_TRIED = {
    "standard_error": ("standard_error", (0.3, 0.35, 0.4, 0.5)),
    "confidence": ("confidence", (0.9, 0.95, 0.99)),
    "change": ("epsilon", (0.05, 0.1, 0.15)),
    "kl": ("epsilon", (0.02, 0.05, 0.1)),
}


@dataclass(frozen=True)
class _Traced(NormalEstimate):
    moments: Tensor

    @property
    def ability(self) -> Tensor:
        return self.moments[0]

    @property
    def standard_error(self) -> Tensor:
        return self.moments[1]


class _Progress(NamedTuple):
    belief: _Traced
    prior: _Traced
    earlier: tuple[_Traced, ...]
    questions: Tensor
    answers: Tensor
    was_asked: Tensor


def variable_length_tests(
    traces: pd.DataFrame,
    predictions: pd.DataFrame,
    test_length: int,
    settings: StoppingSettings,
    may_end: np.ndarray | bool = True,
) -> pd.DataFrame:
    """One row per rule. `auc_at_fixed_length` is that of a fixed test as long as the rule's mean.

    `may_end` says, for each row of `traces`, whether the test has met its content minimums by then.
    """
    student, student_ids = pd.factorize(traces["student_id"])
    steps = torch.full((3, len(student_ids), test_length + 1), torch.nan)
    steps[:2, :, 0] = torch.tensor([[0.0], [1.0]])
    values = traces[["ability", "standard_error", "correct"]].to_numpy(np.float32).T
    steps[:, student, traces["question"].tolist()] = torch.tensor(values)
    is_free = torch.ones(steps.shape[1:], dtype=torch.bool)
    is_free[student, traces["question"].tolist()] = torch.tensor(may_end)
    is_free[:, -1] = True
    final = steps[0, torch.arange(len(student_ids)), torch.from_numpy(np.bincount(student))]
    chances, outcomes = chances_by_length(predictions), Outcomes.of(predictions)
    owner = student_ids.get_indexer(predictions["student_id"])
    fixed = [on_binary_items(placements, chance, outcomes) for chance in chances]
    base = replace(settings, min_questions=min(settings.min_questions, test_length))
    tried = [replace(base, rule=rule, **{option: value}) for rule, (option, each) in _TRIED.items() for value in each]  # type: ignore[arg-type]
    # The other rules need more than a trace of abilities, and the evaluation reports on them.
    own, rows = [base] * (base.rule in STOPPING_RULES), []
    for choice in dict.fromkeys([replace(base, rule="fixed_length"), *tried, *own]):
        lengths, reasons = _stops(choice.build(test_length), steps, is_free)
        ability, error = steps[:2, torch.arange(len(lengths)), lengths]
        chance, mean_length = chances[lengths.numpy()[owner], np.arange(len(owner))], float(lengths.float().mean())
        rows.append(
            {
                "rule": choice.rule,
                "parameter": getattr(choice, _TRIED[choice.rule][0]) if choice.rule in _TRIED else np.nan,
                "is_released": choice == base,
                "questions": mean_length,
                "never_stop": float((reasons == StopReason.LENGTH_REACHED).float().mean()),
                "standard_error": float(error.mean()),
                "same_side": float(((ability >= settings.cut) == (final >= settings.cut)).float().mean()),
                "auc": on_binary_items(placements, chance, outcomes),
                "auc_at_fixed_length": np.interp(mean_length, range(len(fixed)), fixed),
                "log_loss": log_losses(chance, outcomes.credit).mean(),
            }
        )
    return pd.DataFrame(rows)


def lengths_under(rule: StoppingRule, tests: pd.DataFrame, longest: int) -> np.ndarray:
    """Each student's, from a table of tests as in `evaluation.lengths`."""
    *steps, may_end = (
        torch.tensor(by_student(tests, name)[:, : longest + 1])
        for name in ("ability", "standard_error", "credit", "may_end")
    )
    return _stops(rule, torch.stack([each.float() for each in steps]), may_end)[0].numpy()


def _stops(rule: StoppingRule, steps: Tensor, may_end: Tensor) -> tuple[Tensor, Tensor]:
    beliefs, answers = [_Traced(moments) for moments in steps[:2].unbind(2)], steps[2, :, 1:]
    lengths, reasons = torch.zeros(2, len(answers), dtype=torch.int64)
    for asked in range(1, len(beliefs)):
        was_asked = ~answers[:, :asked].isnan()
        earlier, is_waiting = tuple(beliefs[:asked][-2:]), (reasons == 0) & was_asked[:, -1]
        reasons += (is_waiting & may_end[:, asked]) * rule.reasons(
            _Progress(beliefs[asked], beliefs[0], earlier, was_asked.sum(1), answers[:, :asked], was_asked)
        )
        lengths += is_waiting
    return lengths, reasons
