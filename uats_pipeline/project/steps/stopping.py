"""Stopping rules: the paper's experiment, the replay on the log's own sequences, and variable-length CAT."""

from dataclasses import asdict

import pandas as pd

from uats_pipeline.base.encoding import Content
from uats_pipeline.base.hashing import salt
from uats_pipeline.evaluation.mastery import MasteryStudy, Roles, study_mastery
from uats_pipeline.evaluation.variable_length import variable_length_tests
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.papers.bama import paper_experiment
from uats_pipeline.papers.bama_population import SIMULATED_SETTINGS, simulated_roles
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import candidate_methods
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.folds import folds, protocol
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.replays import choice, recommended, replay
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.store.names import STOPPING_RULES
from uats_pipeline.project.work import Product, Work
from uats_pipeline.stopping.sequences import Sequences, sequences_of

_MOST_RESPONSES = 1_500_000


@step("stopping/simulated", settings=["seed"])
def simulated_mastery(work: Work) -> Product:
    """One row per cell of the BAMA paper's Table 1, and one per rule on a simulated population."""
    seed = work.settings.seed
    curves, table = paper_experiment(seed)
    study = study_mastery([simulated_roles(seed)], SIMULATED_SETTINGS, seed)
    return Product(_files(study) | {"paper_curves.parquet": curves, "paper_table.parquet": table}, table)


@step("stopping/mastery", after=[log(), folds()], settings=["exclude_items", "seed", "mastery"])
def mastery(work: Work) -> Product:
    """One row per test student and skill, with the recommended rule's decision, and one per rule."""
    everyone, roles = inputs.everyone(work), work[folds()].table("folds")
    sequences, facts = practice_of(work, everyone)
    # One at a time, since each is a copy of all the sequences.
    by_fold = (
        Roles(
            *(
                sequences.of_students(rows["student_id"][rows["role"] == role])
                for role in ("train", "validation", "test")
            )
        )
        for _, rows in roles.groupby("fold")
    )
    is_assistments = work[log()].table("sources")["read_as"].str.contains("ASSISTments").any()
    can_rank = not (is_assistments or sequences.are_cut_by_success)
    study = study_mastery(by_fold, work.settings.mastery, work.settings.seed, can_rank=can_rank)
    files = _files(study) | {"summary.json": study.summary | facts}
    return Product(
        files
        | {
            "decisions.parquet": study.decisions,
            "priors.parquet": study.priors,
            "by_confidence.parquet": study.by_confidence,
        },
        study.decisions,
        facts | {"rules": study.rules},
    )


def practice_of(work: Work, responses: ResponseMatrix) -> tuple[Sequences, dict[str, int]]:
    """The sequences of these students, or in a large log those of a sample, and what a reader should know of them."""
    students = max(responses.shape[0] * _MOST_RESPONSES // len(responses.item), 1000)
    sample = responses.sample(students, salt("practice", work.settings.seed))
    table = inputs.responses_of(work, sample.student_ids, ["correct", "response_time_s", "order"])
    facts = {
        "students": sample.shape[0],
        "is_sample": sample is not responses,
        "is_ordered": bool(table["order"].notna().any()),
        "has_skills": bool(responses.item_table["skills"].map(len).any()),
    }
    return sequences_of(table, responses.item_table, work.settings.mastery, work.settings.seed), facts


def _rule_inputs(settings: DatasetSettings) -> list[Step]:
    replays = [replay(method, fold) for fold in range(settings.folds) for method in candidate_methods(settings)]
    return [log(), folds(), simulated_mastery(), mastery(), *choice.steps(settings), *replays]


@step(STOPPING_RULES, after=_rule_inputs, settings=["folds", "stopping"])
def stopping_rules(work: Work) -> Product:
    """One row per rule for ending the adaptive test, with the other tables of the stopping report."""
    replays = [work[replay(recommended(work, fold), fold)] for fold in range(work.settings.folds)]
    traces, predictions = (pd.concat(each.table(name) for each in replays) for name in ("traces", "predictions"))
    length = protocol(work).test_length
    table = variable_length_tests(
        traces, predictions, length, work.settings.stopping, traces["meets_content"].to_numpy()
    )
    paper, own = work[simulated_mastery()], work[mastery()]
    run = {"name": work.dataset_name, "is_simulated": inputs.is_simulated(work), "test_length": length}
    run |= {
        "stopping": asdict(work.settings.stopping),
        "is_exam": protocol(work).is_complete or bool(inputs.given(work)),
        "log": own.record("summary"),
        "simulated": paper.record("summary"),
    }
    files: dict[str, Content] = {"variable_length.parquet": table, "run.json": run}
    files |= {f"{name}.parquet": paper.raw(f"{name}.parquet") for name in ("paper_curves", "paper_table")}
    files["by_confidence.parquet"] = own.raw("by_confidence.parquet")
    for study, stored in (("simulated", paper), ("log", own)):
        files |= {f"{study}_{name}.parquet": stored.raw(f"{name}.parquet") for name in ("rules", "lengths")}
    return Product(files, table, {"rules": table})


def _files(study: MasteryStudy) -> dict[str, Content]:
    return {"rules.parquet": study.rules, "lengths.parquet": study.lengths, "summary.json": study.summary}
