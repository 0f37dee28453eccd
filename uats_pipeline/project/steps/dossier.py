"""The dossier of the release that these results gave: its simulation, and what the log shows of its own method."""

import math
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.decisions import (
    CONFIDENCES,
    decisions_by_group,
    members_of,
    outcomes,
    rows_at,
    stops,
    sweep,
)
from uats_pipeline.evaluation.lengths import by_student
from uats_pipeline.evaluation.methods import Method
from uats_pipeline.evaluation.variable_length import lengths_under
from uats_pipeline.project.dossiers import save_dossier, simulated_dossier, stored_dossier
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import candidate_methods
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.banks import review
from uats_pipeline.project.steps.baseline import baseline
from uats_pipeline.project.steps.bundle import bundle
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.metrics import metrics
from uats_pipeline.project.steps.recipe import recipe
from uats_pipeline.project.steps.replays import replay
from uats_pipeline.project.steps.stopping import stopping_rules
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.store.reports import load_evaluation, load_stopping
from uats_pipeline.project.store.stamps import Stored
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.evaluation.findings import task
from uats_pipeline.reports.evaluation.tables import EvaluationTables, of_method
from uats_pipeline.reports.release.dossier import Dossier, Evidence
from uats_pipeline.reports.wording import method_name
from uats_pipeline.review.bank_review import unfair_rows
from uats_pipeline.review.flags import FLAGS
from uats_pipeline.stopping.settings import LEARNED, PASS_MARK, StoppingSettings

_ANALYSIS = ["proportion_correct", "omitted", "item_rest", "median_seconds", "infit", "outfit", "rmsd", *FLAGS]


def _inputs(settings: DatasetSettings) -> list[Step]:
    replays = [replay(method, fold) for fold in range(settings.folds) for method in candidate_methods(settings)]
    return [log(), review(), metrics(), stopping_rules(), baseline(), recipe(), bundle(), *replays]


def _is_shelved(stored: Stored) -> bool:
    return stored_dossier(Shelf(stored.store.folder), stored.record("dossier")["name"]) is not None


@step("release/dossier", after=_inputs, settings=["folds", "seed"], still_holds=_is_shelved)
def dossier(work: Work) -> Product:
    """One row per test of the release, from simulating it. What the log shows of it is kept with it too."""
    shelf, name = Shelf(work.store.folder), work[bundle()].record("release")["name"]
    made, reviewed, dif = simulated_dossier(shelf, name), *map(work[review()].table, ("bank_review", "dif"))
    flags = {flag: reviewed["item_id"][reviewed[flag].fillna(False)].tolist() for flag in ("miskeyed", "dif")}
    tables = made.tables | {"analysis": reviewed[["item_id", *_ANALYSIS]]}
    tables |= {"unfair": unfair_rows(dif)} if len(dif) else {}
    made = Dossier(made.facts | {"flags": flags}, tables, _earlier_evidence(work, shelf, made) or _evidence(work, made))
    save_dossier(shelf, made)
    return Product({"dossier.json": {"name": name, "checksum": made.pack().checksum}}, made.tables["tests"])


def _earlier_evidence(work: Work, shelf: Shelf, made: Dossier) -> Evidence | None:
    """A test's own sittings leave a replay no choice of items, so they cannot judge it. An earlier log still can."""
    base, parent = work[baseline()].record("baseline"), made.manifest.get("parent")
    replayed = work[metrics()].record("evaluation/run")["protocol"]["test_length"]
    earlier = (
        stored_dossier(shelf, parent) if parent and not (base["can_learn"] and replayed >= base["length"]) else None
    )

    def design(each: Dossier) -> list[Any]:
        keys = ("selector", "length", "stopping")
        return [
            each.facts["model"],
            each.plan["constraints"],
            each.manifest["settings"].get("pass_mark"),
            *map(each.cat.get, keys),
        ]

    return earlier.evidence if earlier and design(earlier) == design(made) else None


def _evidence(work: Work, made: Dossier) -> Evidence:
    chosen, evaluation = work[recipe()].record("recipe"), load_evaluation(work[metrics()])
    method, protocol = Method(chosen["model"], chosen["selector"]), evaluation.run["protocol"]
    tests = pd.concat(
        (work[replay(method, fold)].table("scores") for fold in range(work.settings.folds)), ignore_index=True
    )
    rule, wanted = StoppingSettings(**made.cat["stopping"]), made.cat["length"]
    longest = min(wanted, int(tests["questions"].iloc[-1]))
    ended, judged_by = _ended(tests, rule, longest)
    groups = inputs.groups(work)
    by_length = of_method(evaluation.curves, method).pivot(index="questions", columns="metric", values="value")
    tables = {
        "lengths": by_length.filter(["score_error", "agreement", "minutes"])[1:]
        .reset_index()
        .rename_axis(columns=None),
        "groups": pd.DataFrame(_of_group(*each) for each in members_of(ended, groups).items()),
    }
    if judged_by:
        tables["decisions"] = decisions_by_group(ended, groups, work.settings.seed)
    if judged_by and rule.rule == PASS_MARK:
        lengths, agreement = sweep(tests, longest)
        swept = pd.DataFrame({"confidence": CONFIDENCES, "questions": lengths[0], "agreement": agreement[0]})
        tables["sweep"] = swept[swept["confidence"].isin([0.8, 0.9, 0.96, 0.98, 0.99, 0.999, rule.confidence])]
    is_cut_short = longest < min(wanted, made.figures["longest"])
    caveats = {
        f"The log could replay only {longest} of the test's {wanted} questions.": is_cut_short,
        "The log could not be replayed under the blueprint, so its figures are of a test with none.": protocol[
            "unconstrained"
        ],
        protocol["unlinked"]: protocol["unlinked"],
    }
    facts = {
        "release": made.name,
        "students": len(ended),
        "is_simulated": inputs.is_simulated(work),
        "target": "the total on the full form" if protocol["is_complete"] else "the score on held-back answers",
        "unit": evaluation.score_unit,
        "judged_by": judged_by,
        "is_cut_short": bool(is_cut_short),
        "saving": _saving(evaluation, method),
        "mastery": load_stopping(work[stopping_rules()]).mastery_at(made.plan["mastery"]["confidence"]),
        "caveats": [text for text, applies in caveats.items() if applies],
    }
    return Evidence(facts, tables)


def _ended(tests: pd.DataFrame, rule: StoppingSettings, longest: int) -> tuple[pd.DataFrame, str | None]:
    """Each student's row where the released rule ends their test, and what any decision is judged against."""
    if rule.rule == PASS_MARK:
        lengths = stops(tests, rule.confidence or 1, longest) if "passes" in tests else np.array(longest)
    elif rule.rule == LEARNED:
        lengths = by_student(tests, "stops_at")[:, 0].clip(max=longest)
    else:
        lengths = lengths_under(rule.build(longest), tests, longest)
    if "passes" in tests:
        return outcomes(tests, lengths), "the full form's"
    if rule.rule != "confidence":
        return rows_at(tests, lengths), None
    is_above = tests["ability"] >= rule.cut
    at_the_end = is_above.groupby(tests["student_id"], sort=False).transform("last")
    judge = f"that of the same test at {tests['questions'].iloc[-1]} questions"
    return outcomes(tests.assign(pass_probability=is_above, passes=at_the_end), lengths), judge


def _of_group(group: str, ended: pd.DataFrame) -> dict[str, Any]:
    error = np.average(ended["squared_error"], weights=ended["weight"]) ** 0.5
    return {"group": group, "students": len(ended), "questions": ended["questions"].mean(), "score_error": error}


def _saving(evaluation: EvaluationTables, method: Method) -> dict[str, Any] | None:
    """Against the standard adaptive test, in questions or, if time is the cost, in minutes."""
    reference, measure = evaluation.reference, evaluation.measure
    if reference not in evaluation.methods:
        return None
    saving: dict[str, Any] = {"reference": method_name(reference), "is_standard": method == reference}
    if not (needed := evaluation.match(method, measure)):
        return saving if method == reference else None
    saving |= {"in": "questions", "theirs": evaluation.test_length, "is_clear": bool(evaluation.saves(method, measure))}
    questions = needed.value
    if evaluation.run["settings"]["cost"] == "seconds" and (minutes := evaluation.match(method, "minutes")):
        theirs = evaluation.curve(reference, "minutes")["value"][evaluation.test_length]
        saving |= {"in": "minutes", "theirs": theirs, "is_clear": bool(minutes.high < theirs)}
        needed, measure, questions = minutes, "score_error", evaluation.match(method, "score_error").value  # type: ignore[union-attr]
    figures = needed._asdict() | {"questions": questions}
    return (
        saving
        | {"task": task(evaluation, measure)}
        | {name: each if math.isfinite(each) else None for name, each in figures.items()}
    )
