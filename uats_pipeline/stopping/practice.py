"""Run stopping rules over sequences of practice in one skill, and say what each stop found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uats_pipeline.administration.interfaces import StoppingRule
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.errors import UatsError
from uats_pipeline.stopping.bama import MasteryBelief, Measure
from uats_pipeline.stopping.belief import Belief
from uats_pipeline.stopping.confidence import Confidence
from uats_pipeline.stopping.streak import RightInARow

LEVELS = ("wheel_spinning", "undetermined", "accurate", "mastered")
REASONS = ["censored" if reason == StopReason.NO_ITEMS_LEFT else reason.name.lower() for reason in StopReason]
_UNDETERMINED_FROM, _ACCURATE_FROM = 0.2, 0.5
_SEQUENCES_AT_ONCE = 2**15
_PARAMETERS = ("alpha", "beta", "n", "gamma")


class Practice(NamedTuple):
    """The `Progress` of a batch of sequences."""

    belief: MasteryBelief
    prior: MasteryBelief
    earlier: tuple[MasteryBelief, ...]
    questions: Tensor
    answers: Tensor
    was_asked: Tensor


def assess(
    rule: StoppingRule,
    priors: Belief | Sequence[Belief],
    correct: ArrayLike,
    seconds: ArrayLike | None = None,
    *,
    cut: float = 0.75,
    cut_on: Measure = "z",
) -> pd.DataFrame:
    """Apply a stopping rule to students' practice in one skill, by Bayesian adaptive mastery assessment.

    A response scores ``Z = P (1 - T / tau)+``, where P is 1 if it is right and T is its time (Sapountzi et al.).

    Args:
        rule: When to stop, such as `Confidence`.
        priors: What is believed of a student before any answer. Given several, the rule must hold under all.
        correct: A row of 0 and 1 for each student, with NaN after their last response.
        seconds: The same shape, with NaN where a time is unknown.
        cut: The level that counts as mastery. A `Confidence` rule uses its own.
        cut_on: Whether that level is the mean `z` or the `accuracy`.

    Returns:
        One row per student: `questions`, `reason`, `mastery`, `level`, `estimate` and `standard_error`. A sequence that
        ends before the rule stops has the reason `censored`, and no `mastery` or `level`.

    Example:
        >>> assess(Confidence(20, cut=0.75), Belief(3, 1, 2, 3, tau=None), [[1, 1, 1, 1, 1, 1]])
    """
    beliefs = [priors] if isinstance(priors, Belief) else list(priors)
    answers = np.atleast_2d(np.asarray(correct, dtype=float))
    times = np.full(answers.shape, np.nan) if seconds is None else np.atleast_2d(np.asarray(seconds, dtype=float))
    if answers.ndim != 2 or times.shape != answers.shape or not len(answers):
        raise UatsError("correct and seconds must have one shape: a row for each student, a column for each response.")
    is_missing = np.isnan(answers)
    if not ((answers == 0) | (answers == 1) | is_missing).all() or (is_missing[:, :-1] > is_missing[:, 1:]).any():
        raise UatsError("correct must hold 0 and 1, with NaN only after a student's last response.")
    if (times < 0).any():
        raise UatsError("A time cannot be negative. Give NaN where it is unknown.")
    if len({belief.tau for belief in beliefs}) != 1 or cut_on not in ("z", "accuracy"):
        raise UatsError("Give one or more priors that share one tau, and cut_on 'z' or 'accuracy'.")
    cut = rule.cut if isinstance(rule, Confidence) else cut
    if not 0 < cut < 1:
        raise UatsError(f"The cut is {cut}. A mastery cut lies between 0 and 1.")
    values = torch.tensor([[getattr(belief, name) for belief in beliefs] for name in _PARAMETERS], dtype=torch.float64)
    tau = None if beliefs[0].tau is None else values.new_full((1, 1), beliefs[0].tau)
    alpha, beta, n, gamma = values[:, None]
    return run_rules([rule], MasteryBelief(alpha, beta, n, gamma, tau, cut_on), answers, times, cut)[0]


def run_rules(
    rules: Sequence[StoppingRule], prior: MasteryBelief, correct: np.ndarray, seconds: np.ndarray, cut: float
) -> list[pd.DataFrame]:
    """Each rule's outcomes, as `assess` gives them. `prior` is (sequences or 1, priors). All share its updates."""
    parts = []
    for start in range(0, max(len(correct), 1), _SEQUENCES_AT_ONCE):
        rows = slice(start, start + _SEQUENCES_AT_ONCE)
        answers, times = (torch.tensor(values[rows]).to(prior.alpha) for values in (correct, seconds))
        own = {
            name: value.expand(len(correct), -1)[rows]
            for name in (*_PARAMETERS, "tau")
            if (value := getattr(prior, name)) is not None
        }
        parts.append(_run_batch(rules, replace(prior, **own), answers, times, cut))
    return [_table(*map(torch.cat, zip(*batches, strict=True))) for batches in zip(*parts, strict=True)]


def _run_batch(
    rules: Sequence[StoppingRule], prior: MasteryBelief, correct: Tensor, seconds: Tensor, cut: float
) -> list[tuple[Tensor, ...]]:
    present, answers = ~correct.isnan(), correct.nan_to_num(0.0)
    beliefs, questions = [prior], present.new_zeros(len(present), dtype=torch.int64)
    reasons, lengths = questions.new_zeros(2, len(rules), len(questions))
    for step in range(min(max(rule.max_questions for rule in rules), correct.shape[1])):
        is_waiting = (reasons == 0) & present[:, step]
        if not is_waiting.any():
            break
        now = slice(step, step + 1)
        beliefs.append(beliefs[-1].update(answers[:, now], seconds[:, now], present[:, now].to(answers)))
        questions = questions + present[:, step]
        progress = Practice(
            beliefs[-1], prior, tuple(beliefs[-3:-1]), questions, answers[:, : step + 1], present[:, : step + 1]
        )
        reasons += is_waiting * torch.stack([rule.reasons(progress) for rule in rules])
        lengths += is_waiting
    history = {name: torch.stack([getattr(belief, name) for belief in beliefs]) for name in _PARAMETERS}
    rows = torch.arange(len(questions), device=questions.device)
    outcomes = []
    # A confidence rule has asked each belief this already.
    chances = (
        torch.stack([each.chance_above(cut).mean(1) for each in beliefs])
        if any(isinstance(rule, Confidence) for rule in rules)
        else None
    )
    for rule, reason, length in zip(rules, reasons, lengths, strict=True):
        is_likely = chances[length, rows] >= 0.5 if chances is not None and isinstance(rule, Confidence) else None
        final = replace(prior, **{name: values[length, rows] for name, values in history.items()})  # type: ignore[arg-type]
        reason = reason.masked_fill(reason == 0, StopReason.NO_ITEMS_LEFT)
        outcomes.append((length, reason, *_findings(rule, reason, prior, final, is_likely, cut)))
    return outcomes


def _findings(
    rule: StoppingRule, reason: Tensor, prior: MasteryBelief, final: MasteryBelief, is_likely: Tensor | None, cut: float
) -> tuple[Tensor, ...]:
    estimate = final.ability.mean(1)
    if is_likely is not None:
        mastery = is_likely
    else:
        mastery = reason == StopReason.RIGHT_IN_A_ROW if isinstance(rule, RightInARow) else estimate >= cut
    level = (estimate >= _UNDETERMINED_FROM).long()
    if final.measure == "z" and final.tau is not None:
        level = torch.where(mastery, 3, level + (estimate >= _ACCURATE_FROM))
    else:
        # Among the accurate, those who have been slower than the prior expects are not yet fluent.
        is_slow = (final.n / final.gamma).mean(1) < (prior.n / prior.gamma).mean(1)
        level = torch.where(mastery, 3 - is_slow.long(), level)
    return mastery, level, estimate, final.standard_error.mean(1)


def _table(*columns: Tensor) -> pd.DataFrame:
    questions, reason, mastery, level, estimate, error = (column.cpu().numpy() for column in columns)
    is_censored = reason == StopReason.NO_ITEMS_LEFT
    return pd.DataFrame(
        {
            "questions": questions,
            "reason": pd.Categorical.from_codes(reason, REASONS),
            "mastery": pd.arrays.BooleanArray(mastery, is_censored),
            "level": pd.Categorical.from_codes(np.where(is_censored, -1, level), LEVELS),
            "estimate": estimate,
            "standard_error": error,
        }
    )
