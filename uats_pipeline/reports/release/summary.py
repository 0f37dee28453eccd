"""A release in a few sentences: the first screen of `index.html`, the terminal's summary and Dagster's metadata."""

import math
from dataclasses import dataclass
from typing import Any

from uats_pipeline.errors import listed
from uats_pipeline.reports.release.dossier import Dossier, Evidence
from uats_pipeline.reports.wording import counted, part_name, share

_MOST_NAMED, _FEW_ANSWERS = 25, 100
_HIGH_EXPOSURE, _LOW_RELIABILITY = 0.5, 0.7
_SELECTION = {
    "uats": "by what it is expected to add, with any correction that training showed to help (UATS)",
    "fisher": "as the most informative at the student's estimated ability (Fisher information)",
    "random": "at random",
}


@dataclass(frozen=True)
class Summary:
    """`lines` has a paragraph under each of a few labels."""

    headline: str
    lines: dict[str, str]
    attention: list[str]


def summarize(dossier: Dossier, standing: list[str]) -> Summary:
    """`standing` has what is to be said of the dataset's other releases."""
    live, figures = len(dossier.with_status("live")), dossier.figures
    lines = {
        "Test": f"{_method(dossier)} {describe_rule(dossier)}",
        "Precision": _precision(dossier),
        "Decision": describe_decision(dossier),
        "Saving": _saving(dossier),
    }
    return Summary(
        f"Release {dossier.name} is an adaptive test that asks {describe_length(figures)} of {live:,} live items, "
        f"with a reliability of {figures['reliability']:z.2f} in simulation.",
        {label: text for label, text in lines.items() if text},
        [*standing, *_about_the_test(dossier), *_about_items(dossier)],
    )


def describe_length(figures: Any) -> str:
    """From a row of `tests`."""
    if figures["shortest"] == figures["longest"]:
        return f"{figures['longest']}"
    return f"{figures['questions']:.1f} on average, and at most {figures['most']},"


def describe_rule(dossier: Dossier) -> str:
    rule, length = dossier.cat["stopping"], counted(int(dossier.figures["most"]), "question")
    sure = f"{100 * (rule['confidence'] or 0):g}% probable"
    when = {
        "pass_mark": f"a pass or a fail is {sure}",
        "confidence": f"it is {sure} that the ability is on one side of {rule['cut']:g}",
        "standard_error": f"the standard error of ability is down to {rule['standard_error']:g}",
        "learned": "one more question is not expected to be worth its cost",
        "in_a_row": f"{rule['streak']} answers in a row are right",
    }.get(rule["rule"], f"an answer changes the estimate by less than {rule['epsilon']:g}")
    if rule["rule"] == "fixed_length":
        return f"It ends after {counted(int(dossier.figures['longest']), 'question')}."
    return f"It ends when {when}, or after {length}."


def describe_decision(dossier: Dossier) -> str:
    passing, evidence = dossier.cat.get("passing"), dossier.evidence
    lines = (
        [f"The pass mark is {passing['marks']:g} of the full form's {passing['max_marks']:g} marks."] if passing else []
    )
    if evidence and "decisions" in evidence.tables:
        agreement, false_pass, false_fail = map(evidence.decision, ("agreement", "false_pass", "false_fail"))
        interval = f" (95% interval {share(agreement['low'])} to {share(agreement['high'])})"
        lines.append(
            f"Its decision agrees with {evidence.facts['judged_by']} for {share(agreement['value'])} of "
            f"{_students(dossier, evidence)}{interval * (not math.isnan(agreement['low']))}. It wrongly passes "
            f"{share(false_pass['value'])} of them, and wrongly fails {share(false_fail['value'])}."
        )
    elif simulated := passing and dossier.manifest.get("simulated_classification"):
        lines.append(
            "The log does not show who passed the full form. In simulation, the decision is the right one for "
            f"{share(simulated['accuracy'])} of students."
        )
    return " ".join(lines)


def _method(dossier: Dossier) -> str:
    selector, dimensions = dossier.cat["selector"], dossier.facts["dimensions"]
    model = f"the response model {part_name(dossier.facts['model'])}"
    model += f", which has {dimensions} dimensions and reports the overall one" * (dimensions > 1)
    return (
        f"The released test picks each question {_SELECTION.get(selector, f'by {part_name(selector)}')}. It scores "
        f"with {model}."
    )


def _precision(dossier: Dossier) -> str:
    error, evidence = dossier.figures["standard_error"] * dossier.unit, dossier.evidence
    text = (
        f"In simulation a score has a standard error of {error:.3g}, on a scale where students' abilities have a "
        f"standard deviation of {dossier.unit:g}."
    )
    if not evidence:
        return text
    found = evidence.tables["groups"].iloc[0]
    text += f" For {_students(dossier, evidence)}, "
    text += f"after {found['questions']:.3g} questions, " * evidence.facts["is_cut_short"]
    return text + (
        f"it tells {evidence.facts['target']} with a typical error of {found['score_error']:.1f} "
        f"{evidence.facts['unit']}."
    )


def _students(dossier: Dossier, evidence: Evidence) -> str:
    facts = evidence.facts
    log = "the log" if facts["release"] == dossier.name else f"the log of release {facts['release']}"
    return f"{facts['students']:,} held-out " + (
        "simulated students" if facts["is_simulated"] else f"students of {log}"
    )


def _saving(dossier: Dossier) -> str:
    asked, live, evidence = dossier.figures["questions"], len(dossier.with_status("live")), dossier.evidence
    is_form = dossier.manifest.get("fixed_form") and asked < live
    lines = [f"It asks {1 - asked / live:.0%} fewer questions than the full form of {live:,}."] if is_form else []
    if not (evidence and (saving := evidence.facts["saving"])):
        return " ".join(lines)
    standard = f"a standard adaptive test ({saving['reference']})"
    if saving["is_standard"]:
        return " ".join([*lines, f"It is {standard}, since no other method did clearly better."])
    if not saving["is_clear"]:
        lines.append(
            f"It shows no clear saving on the {saving['theirs']:.3g} {saving['in']} that {standard} takes to "
            f"{saving['task']}."
        )
        return " ".join(lines)
    lines.append(
        f"It needs {saving['value']:.1f} {saving['in']} (95% interval {saving['low']:.1f} to {saving['high']:.1f}) to "
        f"{saving['task']} as well as {standard} does with {saving['theirs']:.3g}."
    )
    enough = math.ceil(saving["questions"])
    if dossier.cat["stopping"]["rule"] == "fixed_length" and enough < asked:
        lines.append(
            f"Since it asks {asked:.0f}, that gain goes to precision. To take it as time, set test_length: {enough}."
        )
    return " ".join(lines)


def _about_the_test(dossier: Dossier) -> list[str]:
    figures, evidence, lines = dossier.figures, dossier.evidence, []
    if dossier.is_simulated:
        lines.append("The log is simulated, so no figure here has been checked on real students.")
    if evidence and "decisions" in evidence.tables and not evidence.decides_well:
        lines.append(
            "Do not use it for the decision. It is not clearly better than giving every student the commoner result, "
            f"which agrees for {share(evidence.base_rate)}."
        )
    if figures["reliability"] < _LOW_RELIABILITY and not dossier.cat.get("passing"):
        lines.append(f"A reliability under {_LOW_RELIABILITY:g} is too low for a decision about one student.")
    if 0 < (answers := dossier.with_status("live")["responses"].median()) < _FEW_ANSWERS:
        lines.append(
            f"A typical item was calibrated on only {counted(round(answers), 'answer')}, so the simulation "
            f"overstates the precision."
        )
    if dossier.manifest.get("meets_length_target") is False:
        lines.append("No length met length_target on validation students, so it is as near as they allow.")
    cap = dossier.plan["constraints"]["max_exposure"]
    if not cap and figures["max_exposure"] > _HIGH_EXPOSURE:
        reach = "every student" if figures["max_exposure"] == 1 else f"{figures['max_exposure']:.0%} of students"
        lines.append(f"The most used item reaches {reach}. If items must stay secret, set constraints.max_exposure.")
    elif cap:
        over = dossier.of_test("exposure", "cat").query(f"exposure > {cap + _chance(cap, figures)}")
        is_required = over["item_id"].isin(dossier.facts["required"])
        for rows, cause in (
            (over[is_required], "the blueprint needs them in every test"),
            (over[~is_required], "too few others can take their place"),
        ):
            lines += [f"These items pass the exposure cap of {cap:.0%}, since {cause}: {_named(rows)}."] * bool(
                len(rows)
            )
    if not evidence:
        lines.append("No figures from the log were stored with this release, so all here are from simulation.")
    return lines + (evidence.facts["caveats"] if evidence else [])


def _chance(cap: float, figures: Any) -> float:
    """How far sampling alone may take an item past the cap."""
    return 3 * math.sqrt(cap * (1 - cap) / figures["students"])


def _about_items(dossier: Dossier) -> list[str]:
    live, lines = dossier.with_status("live"), []
    for status, words in (
        ("retired", "Retired, so neither asked nor scored"),
        ("pretest", "In pretest, so not scored"),
    ):
        lines += [
            f"{words} ({reason}): {_named(rows)}." for reason, rows in dossier.with_status(status).groupby("reason")
        ]
    flags = dossier.facts.get("flags", {})
    for flag, words in (
        ("dif", "Live, and harder for one group than for equally able students of another"),
        ("miskeyed", "Live, though abler students in the log do worse on them, so check their keys"),
    ):
        if len(rows := live[live["item_id"].isin(flags.get(flag, []))]):
            lines.append(f"{words}: {_named(rows)}.")
    return lines


def _named(rows: Any) -> str:
    return listed(rows["item_id"], _MOST_NAMED)
