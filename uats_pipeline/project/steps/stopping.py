"""Stopping rules: the paper's experiment, the replay on the log's own sequences, and variable-length CAT."""

from dataclasses import asdict

import pandas as pd

from uats_pipeline.encoding import Content
from uats_pipeline.evaluation.bama_paper import paper_experiment
from uats_pipeline.evaluation.mastery import SIMULATED_SETTINGS, MasteryStudy, Roles, simulated_roles, study_mastery
from uats_pipeline.evaluation.variable_length import variable_length_tests
from uats_pipeline.hashing import salt
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project import inputs
from uats_pipeline.project.step import BAMA_PAPER, FOLDS, LOG, MASTERY, replay_step
from uats_pipeline.project.steps.selectors import recommended
from uats_pipeline.project.work import Product, Work
from uats_pipeline.stopping.sequences import Sequences, sequences_of

_MOST_RESPONSES = 1_500_000


def simulated(work: Work) -> Product:
    seed = work.settings.seed
    curves, table = paper_experiment(seed)
    study = study_mastery([simulated_roles(seed)], SIMULATED_SETTINGS, seed)
    return Product(_files(study) | {"paper_curves.parquet": curves, "paper_table.parquet": table}, table)


def mastery(work: Work) -> Product:
    everyone, roles = inputs.everyone(work), work[FOLDS].table("folds")
    sequences, facts = practice_of(work, everyone)
    # One at a time, since each is a copy of all the sequences.
    folds = (
        Roles(
            *(
                sequences.of_students(rows["student_id"][rows["role"] == role])
                for role in ("train", "validation", "test")
            )
        )
        for _, rows in roles.groupby("fold")
    )
    is_assistments = work[LOG].table("sources")["read_as"].str.contains("ASSISTments").any()
    can_rank = not (is_assistments or sequences.are_cut_by_success)
    study = study_mastery(folds, work.settings.mastery, work.settings.seed, can_rank=can_rank)
    files = _files(study) | {"summary.json": study.summary | facts}
    return Product(files | {"decisions.parquet": study.decisions, "priors.parquet": study.priors}, study.decisions)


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


def rules(work: Work) -> Product:
    replays = [work[replay_step(recommended(work, fold), fold)] for fold in range(work.settings.folds)]
    traces, predictions = (pd.concat(each.table(name) for each in replays) for name in ("traces", "predictions"))
    length = inputs.protocol(work).test_length
    table = variable_length_tests(
        traces, predictions, length, work.settings.stopping, traces["meets_content"].to_numpy()
    )
    paper, own = work[BAMA_PAPER], work[MASTERY]
    run = {"name": work.dataset.name, "is_simulated": bool(work.settings.simulate), "test_length": length}
    run |= {
        "stopping": asdict(work.settings.stopping),
        "log": own.record("summary"),
        "simulated": paper.record("summary"),
    }
    files: dict[str, Content] = {"variable_length.parquet": table, "run.json": run}
    files |= {f"{name}.parquet": paper.raw(f"{name}.parquet") for name in ("paper_curves", "paper_table")}
    for study, stored in (("simulated", paper), ("log", own)):
        files |= {f"{study}_{name}.parquet": stored.raw(f"{name}.parquet") for name in ("rules", "lengths")}
    return Product(files, table, {"rules": table})


def _files(study: MasteryStudy) -> dict[str, Content]:
    return {"rules.parquet": study.rules, "lengths.parquet": study.lengths, "summary.json": study.summary}
