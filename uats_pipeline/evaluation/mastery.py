"""Stopping rules side by side on sequences of practice: how long each runs, and how often it decides wrongly."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from uats_pipeline.administration.interfaces import StoppingRule
from uats_pipeline.evaluation.intervals import LEAST_STUDENTS, interval, resampled_means
from uats_pipeline.stopping.change import SmallChange, SmallDivergence
from uats_pipeline.stopping.confidence import Confidence
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.stopping.practice import LEVELS, run_rules
from uats_pipeline.stopping.priors import fit_priors, prior_beliefs
from uats_pipeline.stopping.sequences import LEAST_UNSEEN, Sequences
from uats_pipeline.stopping.settings import MasterySettings
from uats_pipeline.stopping.streak import RightInARow

_PRIORS = {
    "optimistic": ("optimistic",),
    "pessimistic": ("pessimistic",),
    "both": ("optimistic", "pessimistic"),
    "fitted": ("fitted",),
}
_CONFIDENCES = (*(np.arange(60, 100, 2) / 100).tolist(), 0.99)
_SHOWN_CONFIDENCES = (0.7, 0.8, 0.9, 0.95)
_USUAL_CONFIDENCE = 0.9
_FIXED_LENGTHS = (1, 3, 5, 10, 20)
_LEAST_JUDGED, _ENOUGH_JUDGED = 50, 1000
_ONE_SIDED_95 = 1.64


class Policy(NamedTuple):
    rule: str
    prior: str
    parameter: float


PAPER_POLICY = Policy("mean", "both", 0.02)
PAPER_WITH_FITTED_PRIOR = PAPER_POLICY._replace(prior="fitted")
RECOMMENDED_POLICY = Policy("recommended", "fitted", 0.0)


class Roles(NamedTuple):
    training: Sequences
    validation: Sequences
    test: Sequences


@dataclass(frozen=True)
class MasteryStudy:
    """On the test students of all folds.

    Attributes:
        rules: One row per `Policy`. `censored`, `uncensored_questions` and the shares of the levels are over all
            sequences, and the rest over those that are judged.
        lengths: One row per policy and number of `questions`, with the `share` of the judged sequences.
        decisions: One row per sequence, under the recommended rule.
        by_confidence: One row per `confidence` that a release may have, over the judged sequences.
        priors: One row per fold and skill.
        summary: The base rate, each fold's confidence, and the recommended rule against the paper's.
    """

    rules: pd.DataFrame
    lengths: pd.DataFrame
    decisions: pd.DataFrame
    by_confidence: pd.DataFrame
    priors: pd.DataFrame
    summary: dict[str, Any]


def study_mastery(
    folds: Iterable[Roles], settings: MasterySettings, seed: int, *, can_rank: bool = True
) -> MasteryStudy:
    """Every rule is judged on the same sequences, by the same responses, which come after a `horizon` that all keep to.

    Judging each rule wherever it happened to stop in time would drop its hard cases, and flatter it. Where sequences
    were cut short by success, even this cannot rank the rules, and so does not choose the confidence.
    """
    whole, judged = defaultdict[Policy, list[pd.DataFrame]](list), defaultdict[Policy, list[pd.DataFrame]](list)
    priors, confidences, swept = [], [], defaultdict[float, list[pd.DataFrame]](list)
    for fold, (training, validation, test) in enumerate(folds):
        if not fold:
            horizon = _horizon(Roles(training, validation, test), settings.max_questions)
            capped = replace(settings, max_questions=horizon, min_questions=min(settings.min_questions, horizon))
        fitted = fit_priors(training, settings.tau_s)
        chosen = _choose_confidence(validation, fitted, capped) if can_rank and not settings.confidence else None
        confidence = settings.confidence or chosen or _USUAL_CONFIDENCE
        (long, truth), shown = test.judgeable_after(horizon), _policies(capped, confidence)
        found = _run(shown | _each_confidence(capped), long, fitted, capped)
        everyone = found if long is test else _run(_policies(settings, confidence), test, fitted, settings)
        was_mastery = training.judgeable_after(horizon)[1] >= settings.cut
        guess = 2 * was_mastery.sum() > len(was_mastery)
        for policy in shown:
            ends, verdicts = everyone[policy], found[policy].astype({"mastery": bool}).assign(truth=truth)
            # The other policies only get described, and all their columns would take gigabytes in a large log.
            if policy == RECOMMENDED_POLICY:
                whole[policy].append(ends.assign(student_id=test.student_id, skill=test.skill))
                judged[policy].append(verdicts.assign(student_id=long.student_id, guess=guess))
            else:
                whole[policy].append(ends[["questions", "reason", "level"]].astype({"questions": "int16"}))
                judged[policy].append(verdicts)
        for policy in _each_confidence(capped):
            swept[policy.parameter].append(found[policy][["questions", "reason", "mastery"]])
        priors.append(fitted.assign(fold=fold))
        confidences.append({"confidence": confidence, "was_chosen": chosen is not None})
    all_of, judged_of = (
        {policy: pd.concat(tables, ignore_index=True) for policy, tables in each.items()} for each in (whole, judged)
    )
    ours = judged_of[RECOMMENDED_POLICY]
    summary = {
        "cut": settings.cut,
        "cut_on": settings.cut_on,
        "horizon": horizon,
        "is_timed": bool(priors[0]["tau"].notna().any()),
        "can_rank": can_rank,
        "folds": confidences,
        "sequences": len(all_of[RECOMMENDED_POLICY]),
        "judged": len(ours),
        "base_rate": float((ours["truth"] >= settings.cut).mean()) if len(ours) else None,
        "wrong_with_no_questions": float(((ours["truth"] >= settings.cut) != ours["guess"]).mean())
        if len(ours)
        else None,
        "against": {
            other.prior: _contrast(ours, judged_of[other], settings.cut, seed)
            for other in (PAPER_POLICY, PAPER_WITH_FITTED_PRIOR)
        },
    }
    lengths = {
        policy: table["questions"].value_counts(normalize=True).sort_index() for policy, table in judged_of.items()
    }
    rows = [policy._asdict() | _describe(all_of[policy], judged_of[policy], settings.cut) for policy in all_of]
    return MasteryStudy(
        rules=pd.DataFrame(rows),
        lengths=pd.concat(lengths, names=[*Policy._fields, "questions"]).rename("share").reset_index(),
        decisions=all_of[RECOMMENDED_POLICY].set_index(["student_id", "skill"]).reset_index(),
        by_confidence=pd.DataFrame(
            {"confidence": each} | _errors(pd.concat(tables, ignore_index=True), ours, settings.cut)
            for each, tables in swept.items()
        ),
        priors=pd.concat(priors, ignore_index=True),
        summary=summary,
    )


def _horizon(roles: Roles, max_questions: int) -> int:
    """The most questions that leave half the sequences, or 1,000, long enough to judge. No answer plays a part."""
    if np.isfinite(roles.test.true_level).all() and len(roles.test):
        return max_questions
    lengths = np.sort(np.concatenate([each.length for each in roles]))[::-1]
    return int(np.clip(lengths[min(len(lengths) // 2, _ENOUGH_JUDGED)] - LEAST_UNSEEN, 1, max_questions))


def _policies(settings: MasterySettings, confidence: float) -> dict[Policy, StoppingRule]:
    limits = settings.max_questions, settings.min_questions
    policies: dict[Policy, StoppingRule] = {RECOMMENDED_POLICY: Confidence(*limits, settings.cut, confidence)}
    policies |= {
        Policy("confidence", "fitted", each): Confidence(*limits, settings.cut, each) for each in _SHOWN_CONFIDENCES
    }
    policies |= {
        Policy("fixed_length", "fitted", each): FixedLength(each) for each in _FIXED_LENGTHS if each <= limits[0]
    }
    policies[Policy("in_a_row", "fitted", settings.streak)] = RightInARow(*limits, settings.streak)
    epsilons = sorted({*settings.epsilons, PAPER_POLICY.parameter})
    for rule, prior, epsilon in product(("mean", "variance", "kl"), _PRIORS, epsilons):
        policies[Policy(rule, prior, epsilon)] = (
            SmallDivergence(*limits, epsilon) if rule == "kl" else SmallChange(*limits, epsilon, rule)  # type: ignore[arg-type]
        )
    return policies


def _run(
    policies: dict[Policy, StoppingRule], sequences: Sequences, priors: pd.DataFrame, settings: MasterySettings
) -> dict[Policy, pd.DataFrame]:
    found: dict[Policy, pd.DataFrame] = {}
    for name in dict.fromkeys(policy.prior for policy in policies):
        own = {policy: rule for policy, rule in policies.items() if policy.prior == name}
        prior = prior_beliefs(priors, sequences.skill, settings.cut_on, _PRIORS[name])
        tables = run_rules(list(own.values()), prior, sequences.correct, sequences.seconds, settings.cut)
        found |= dict(zip(own, tables, strict=True))
    return {policy: found[policy] for policy in policies}


def _each_confidence(settings: MasterySettings) -> dict[Policy, StoppingRule]:
    limits, values = (
        (settings.max_questions, settings.min_questions),
        [settings.confidence] if settings.confidence else _CONFIDENCES,
    )
    return {Policy("confidence", "fitted", each): Confidence(*limits, settings.cut, each) for each in values}


def _errors(verdicts: pd.DataFrame, known: pd.DataFrame, cut: float) -> dict[str, float]:
    """It `is_useful` if it is clearly wrong less often than a guess from the base rate."""
    said, is_mastery = verdicts["mastery"].astype(bool), known["truth"] >= cut
    excess = (said != is_mastery).astype(float) - (known["guess"] != is_mastery)
    return {
        "questions": verdicts["questions"].mean(),
        "never_stop": (verdicts["reason"] == "length_reached").mean(),
        "false_mastery": (said & ~is_mastery).mean(),
        "false_non_mastery": (~said & is_mastery).mean(),
        "is_useful": bool(excess.mean() + _ONE_SIDED_95 * excess.sem() < 0),
    }


def _choose_confidence(validation: Sequences, priors: pd.DataFrame, settings: MasterySettings) -> float | None:
    """Of those that clearly beat asking nothing, the lowest that is no worse than the paper's rule, or the best."""
    long, truth = validation.judgeable_after(settings.max_questions)
    if len(long) < _LEAST_JUDGED:
        return None
    theirs: StoppingRule = SmallChange(settings.max_questions, settings.min_questions, PAPER_POLICY.parameter)
    found = _run({PAPER_POLICY: theirs} | _each_confidence(settings), long, priors, settings)
    is_mastery = truth >= settings.cut
    wrong = pd.DataFrame({policy: table["mastery"] != is_mastery for policy, table in found.items()}).astype(float)
    paper, with_no_questions = wrong.pop(PAPER_POLICY), is_mastery != (is_mastery.mean() > 0.5)

    def is_no_worse_than(other: np.ndarray | pd.Series, margin: float) -> pd.Series:
        excess = wrong.sub(other, axis=0)
        return excess.mean() + _ONE_SIDED_95 * excess.sem() + margin <= 0

    # Where mastery is rare, a rule that always says "no" would match the paper's.
    is_useful = is_no_worse_than(with_no_questions, 1e-9)
    is_safe = is_useful & is_no_worse_than(paper, 0)
    if not is_useful.any():
        return None
    return _CONFIDENCES[is_safe.argmax() if is_safe.any() else wrong.mean().where(is_useful).argmin()]


def _contrast(ours: pd.DataFrame, theirs: pd.DataFrame, cut: float, seed: int) -> dict[str, Any] | None:
    if len(ours) < _LEAST_JUDGED or ours["student_id"].nunique() < LEAST_STUDENTS:
        return None
    pairs = pd.DataFrame({"questions": ours["questions"], "their_questions": theirs["questions"]})
    pairs["wrong"], pairs["their_wrong"] = (each["mastery"] != (each["truth"] >= cut) for each in (ours, theirs))
    questions, their_questions, wrong, their_wrong = resampled_means(pairs, ours["student_id"], seed).T
    return pairs.mean().to_dict() | {
        "question_ratio": interval(questions / their_questions).tolist(),
        "wrong_difference": interval(wrong - their_wrong).tolist(),
    }


def _describe(whole: pd.DataFrame, judged: pd.DataFrame, cut: float) -> dict[str, float]:
    stopped, shares = whole[whole["reason"] != "censored"], np.full((2, 2), np.nan)
    if len(judged):
        shares = confusion_matrix(judged["truth"] >= cut, judged["mastery"].astype(bool), labels=[False, True]) / len(
            judged
        )
    return {
        "censored": 1 - len(stopped) / len(whole),
        "uncensored_questions": stopped["questions"].mean(),
        "questions": judged["questions"].mean(),
        "never_stop": (judged["reason"] == "length_reached").mean(),
        "standard_error": judged["standard_error"].mean(),
        "false_mastery": shares[0, 1],
        "false_non_mastery": shares[1, 0],
        "wrong": (judged["mastery"] != (judged["truth"] >= cut)).mean(),
        "error": (judged["estimate"] - judged["truth"]).abs().mean(),
    } | {level: (stopped["level"] == level).mean() for level in LEVELS}
