"""The evaluation's result in plain words. A difference is called one only if its interval excludes zero."""

import math
from dataclasses import dataclass

from uats_pipeline.evaluation.comparison import REFERENCE, Method
from uats_pipeline.reports.tables import EvaluationTables, of_method
from uats_pipeline.reports.wording import figure, in_words, length, length_span, method_name, part_name, span
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


@dataclass(frozen=True)
class Findings:
    headline: str
    details: list[str]


def leading_method(tables: EvaluationTables) -> Method:
    """Set by the dataset's settings, never by test scores: the last model listed, with the last selector."""
    return tables.methods[-1]


def findings(tables: EvaluationTables) -> Findings:
    lead = leading_method(tables)
    random, fisher, untrained = (
        lead._replace(selector=name) for name in ("random", "fisher", lead.selector + UNTRAINED)
    )
    pairs = [(lead, REFERENCE), (fisher, random), (lead, untrained)]
    details = [
        _comparison(tables, method, baseline)
        for method, baseline in pairs
        if method != baseline and {method, baseline} <= set(tables.methods)
    ]
    if lead.selector in LEARNERS:
        epochs = of_method(tables.training, lead).query("chosen")["epoch"]
        details.append(
            f"Validation students preferred a trained {part_name(lead.selector)} to the untrained one in "
            f"{(epochs > 0).sum()} of {len(epochs)} folds."
        )
    return Findings(_headline(tables, lead), details)


def _headline(tables: EvaluationTables, lead: Method) -> str:
    questions, match = tables.test_length, tables.match(lead)
    if match is None:
        start, end = tables.curve(lead, "auc")["value"].iloc[[0, -1]]
        return (
            f"In {questions} questions, {method_name(lead)} raises the AUC of predicting unseen answers "
            f"from {figure(start, 'auc')} to {figure(end, 'auc')}."
        )
    standard = f"the standard adaptive test ({method_name(REFERENCE)})"
    if match.high < questions:
        return (
            f"{method_name(lead)} needs {length(match.value)} questions (95% interval {length_span(match)}) to "
            f"predict students' answers as well as {standard} does with {questions}: "
            f"{1 - match.value / questions:.0%} fewer."
        )
    if math.isinf(match.low):
        return f"In {questions} questions, {method_name(lead)} does not predict answers as well as {standard}."
    return f"{method_name(lead)} shows no clear saving on the {questions} questions of {standard}."


def _comparison(tables: EvaluationTables, method: Method, baseline: Method) -> str:
    gaps = dict(zip(tables.lengths, tables.at_lengths(method, "auc", baseline), strict=True))
    verdicts = [
        f"{verdict} after {in_words(lengths)} questions"
        for sign, verdict in ((1, "ahead"), (-1, "behind"), (0, "not clearly different"))
        if (lengths := [questions for questions, gap in gaps.items() if gap.sign == sign])
    ]
    first, gap = next(iter(gaps.items()))
    return (
        f"Against {method_name(baseline)}, {method_name(method)} is {', and '.join(verdicts)}. "
        f"After {first}, the gap is {figure(gap.value, 'auc', signed=True)} AUC points ({span(gap, 'auc', signed=True)})."
    )
