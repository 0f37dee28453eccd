"""The evaluation's result in plain words. A difference is called one only if its interval excludes zero."""

import math
from dataclasses import dataclass

import pandas as pd

from uats_pipeline.evaluation.methods import RECOMMENDED, Method
from uats_pipeline.reports.evaluation.tables import Estimate, EvaluationTables
from uats_pipeline.reports.wording import (
    counted,
    figure,
    in_words,
    length,
    length_span,
    method_name,
    share,
    share_span,
    span,
)


@dataclass(frozen=True)
class Findings:
    headline: str
    details: list[str]


def describe_choices(tables: EvaluationTables) -> str:
    picks = [f"{method_name(method)} in {counted(folds, 'fold')}" for method, folds in _chosen(tables).items()]
    return f"Validation students chose {in_words(picks)}."


def _chosen(tables: EvaluationTables) -> pd.Series:
    rows = tables.choices.query("chosen")[list(Method._fields)]
    return rows.value_counts(sort=False).sort_values(ascending=False, kind="stable")


def findings(tables: EvaluationTables) -> Findings:
    is_standard, measure = list(_chosen(tables).index) == [tables.reference], tables.measure
    headlines = [_questions_saved(tables, measure, is_standard)]
    if tables.run["settings"].get("cost") == "seconds" and not is_standard:
        headlines = [*_minutes_saved(tables), *headlines]
    if tables.sections["decisions"]:
        of_decision = _decision(tables)
        headlines = of_decision + headlines if tables.run["settings"]["goal"] == "decision" else headlines + of_decision
    details = headlines[1:]
    if tables.reference in tables.methods and not is_standard:
        details.append(_comparison(tables, "the recommended test", RECOMMENDED, tables.reference))
    if tables.steps and not is_standard:
        gains = [
            f"{figure(tables.at_lengths(method, measure, baseline)[0].value, measure, signed=True)} from {name.lower()}"
            for name, method, baseline in tables.steps
        ]
        details.append(f"That gap is {in_words(gains)}.")
    other = "auc" if measure == "score_error" else "score_error"
    if other in tables.metrics and tables.match(RECOMMENDED, other) and not is_standard:
        details.append(_questions_saved(tables, other, is_standard))
    if {tables.reference, random := tables.reference._replace(selector="random")} <= set(tables.methods):
        details.append(_comparison(tables, method_name(tables.reference), tables.reference, random))
    return Findings(headlines[0], details)


def task(tables: EvaluationTables, measure: str) -> str:
    """What a saving is in."""
    if measure != "score_error":
        return "predict students' answers"
    return (
        "tell a student's total on the full form" if tables.run["protocol"]["is_complete"] else "tell a student's score"
    )


def standard(tables: EvaluationTables) -> str:
    return f"the standard adaptive test ({method_name(tables.reference)})"


def _unit(tables: EvaluationTables, measure: str) -> str:
    return {"auc": "AUC points", "log_loss": "in log loss", "score_error": f"{tables.score_unit} of score error"}[
        measure
    ]


def _questions_saved(tables: EvaluationTables, measure: str, is_standard: bool) -> str:
    questions, match, doing = tables.test_length, tables.match(RECOMMENDED, measure), task(tables, measure)
    usual = standard(tables)
    if match is None:
        start, end = (figure(value, measure) for value in tables.curve(RECOMMENDED, measure)["value"][[0, questions]])
        return f"In {questions} questions, the recommended test goes from {start} to {end} {_unit(tables, measure)}."
    start, end = tables.curve(tables.reference, measure)["value"][[0, questions]]
    if tables.lead(Estimate(*[end - start] * 3), measure) <= 0:
        return f"Asking questions does not help to {doing} on this data, even with {usual}."
    if is_standard:
        return f"The recommended test is {usual} itself, so there is no clear saving on its {questions} questions."
    if math.isnan(match.high):
        return f"Too few students were tested ({tables.tested['students']:.0f}) to compare any test with {usual}."
    if tables.saves(RECOMMENDED, measure):
        return (
            f"The recommended test needs {length(match.value)} questions (95% interval {length_span(match)}) to "
            f"{doing} as well as {usual} does with {questions}: {1 - match.value / questions:.0%} fewer."
        )
    if match.low > questions:
        return f"In {questions} questions, the recommended test does not {doing} as well as {usual}."
    gap = span(tables.at_lengths(RECOMMENDED, measure, tables.reference)[-1], measure, signed=True)
    return (
        f"The recommended test shows no clear saving on the {questions} questions that {usual} takes to {doing}. "
        f"The 95% interval of the questions that it needs is {length_span(match)}, and that of its final gap is {gap} "
        f"{_unit(tables, measure)}."
    )


def _minutes_saved(tables: EvaluationTables) -> list[str]:
    if not (match := tables.match(RECOMMENDED, "minutes")):
        return []
    theirs, doing = tables.curve(tables.reference, "minutes")["value"][tables.test_length], task(tables, "score_error")
    usual = standard(tables)
    if not match.high < theirs:
        return [
            f"The recommended test shows no clear saving on the {theirs:.1f} minutes that {usual} takes to {doing}."
        ]
    return [
        f"The recommended test needs {length(match.value)} minutes (95% interval {length_span(match)}) to {doing} as "
        f"well as {usual} does in {theirs:.1f}: {1 - match.value / theirs:.0%} less time."
    ]


def _decision(tables: EvaluationTables) -> list[str]:
    questions, agreement = tables.decision("questions"), tables.decision("agreement")
    usual = standard(tables)
    lines = [
        f"In {questions.value:.1f} questions on average, the recommended test gives the full form's pass or fail to "
        f"{share(agreement.value)} of students (95% interval {share_span(agreement)})."
    ]
    for row in tables.sections["decisions"]["savings"].itertuples():
        if not row.margin:
            lines[0] += f" With {tables.test_length} questions, {usual} gives it to {share(row.agreement)}."
        elif math.isfinite(row.questions) and math.isfinite(row.classical_questions):
            saving = f"{row.value:.0%} as many" if row.high < 1 else "no clear saving"
            lines.append(
                f"To agree with the full form for {share(row.agreement)}, it needs {row.questions:.1f} questions on "
                f"average, and the best classical test that stops when it is sure needs "
                f"{row.classical_questions:.1f}: {saving}."
            )
    return lines


def _comparison(tables: EvaluationTables, name: str, method: Method, baseline: Method) -> str:
    measure = tables.measure
    gaps = dict(zip(tables.lengths, tables.at_lengths(method, measure, baseline), strict=True))
    verdicts = [
        f"{verdict} after {in_words(lengths)} questions"
        for lead, verdict in ((1, "ahead"), (-1, "behind"), (0, "not clearly different"))
        if (lengths := [questions for questions, gap in gaps.items() if tables.lead(gap) == lead])
    ]
    first, gap = next(iter(gaps.items()))
    return (
        f"Against {method_name(baseline)}, {name} is {', and '.join(verdicts)}. After {first}, the gap is "
        f"{figure(gap.value, measure, signed=True)} {_unit(tables, measure)} ({span(gap, measure, signed=True)})."
    )
