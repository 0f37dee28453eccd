"""The pipeline: the stages that follow the reading of the log, and the steps of each. Every stage is one asset."""

from uats_pipeline.project.step import Stage
from uats_pipeline.project.steps import (
    banks,
    baseline,
    bundle,
    decisions,
    dossier,
    folds,
    metrics,
    multistage,
    multistage_summary,
    pages,
    paper,
    recipe,
    release_bank,
    release_tests,
    replays,
    stopping,
    training,
)
from uats_pipeline.project.steps.log import RESPONSES
from uats_pipeline.project.store.names import BANK_PAGE, EVALUATION_PAGE, INDEX_PAGE, STOPPING_PAGE

BANK_REVIEW = Stage(
    "bank_review",
    "Which items to look at before they are used: those that seem miskeyed, weak, misfitting or unfair to a group.",
    "calibration",
    [RESPONSES],
    [[banks.review], [banks.bank_page]],
    page=BANK_PAGE,
)
ITEM_BANKS = Stage(
    "item_banks",
    "Every item's parameters under each model, calibrated on all students, for use outside this pipeline.",
    "calibration",
    [RESPONSES],
    [[banks.bank]],
)
FOLDS = Stage(
    "folds",
    "Splits the students into training, validation and test roles, so that no test is judged on those who shaped it.",
    "report",
    [RESPONSES],
    [[folds.folds]],
)
FOLD_BANKS = Stage(
    "fold_banks",
    "The banks that the evaluation's tests run on: each model, calibrated on each fold's training students.",
    "report",
    [FOLDS],
    [[banks.fold_bank]],
)
TRAINING = Stage(
    "training",
    "Trains UATS, and any other learned selector, to choose the next question, for each model and fold.",
    "report",
    [FOLD_BANKS],
    [[training.training], [training.training_curves]],
)
REPLAYS = Stage(
    "replays",
    "Runs every model and selector on the logged answers of test students. Validation students recommend one.",
    "report",
    [TRAINING],
    [[replays.replay], [replays.choice], [replays.recovery]],
)
MULTISTAGE = Stage(
    "multistage",
    "Assembles multistage panels and trains testlets in each fold, and compares the two.",
    "report",
    [FOLD_BANKS],
    [
        [multistage.panels],
        [multistage.testlets],
        [multistage.contest, multistage.sizes],
        [multistage_summary.multistage_summary],
    ],
)
MASTERY = Stage(
    "mastery",
    "Compares the rules that end practice in a skill, on this log and on simulated students.",
    "report",
    [FOLDS],
    [[stopping.simulated_mastery, stopping.mastery]],
)
METRICS = Stage(
    "metrics",
    "Pools the folds into each method's error by test length, with intervals, and adds any preset's experiments.",
    "report",
    [BANK_REVIEW, REPLAYS, MULTISTAGE],
    [[paper.ability_errors, paper.theorems, decisions.decisions], [paper.ability_error], [metrics.metrics]],
)
STOPPING_RULES = Stage(
    "stopping_rules",
    "What each rule for ending the adaptive test early would save in questions and cost in accuracy.",
    "report",
    [REPLAYS, MASTERY],
    [[stopping.stopping_rules]],
)
EVALUATION_REPORT = Stage(
    "evaluation_report",
    "The page for an auditor: how each method did on the test students of the folds, and the audit of the data.",
    "report",
    [METRICS],
    [[pages.evaluation_page]],
    page=EVALUATION_PAGE,
)
STOPPING_REPORT = Stage(
    "stopping_report",
    "The page on the stopping rule: what it costs in questions and in wrong decisions, beside its rivals.",
    "report",
    [STOPPING_RULES],
    [[pages.stopping_page]],
    page=STOPPING_PAGE,
)
RELEASE_BANK = Stage(
    "release_bank",
    "The items that the next release may ask, on the current release's scale, with the status of each.",
    "release",
    [REPLAYS, MULTISTAGE, MASTERY],
    [[baseline.baseline], [recipe.recipe], [release_bank.release_bank]],
)
RELEASE = Stage(
    "release",
    "The versioned bundle of tests that live sittings use. A new one becomes current if its checks pass.",
    "release",
    [RELEASE_BANK],
    [
        [release_tests.released_panels, release_tests.released_cat, release_tests.mastery_priors],
        [release_tests.released_testlets],
        [bundle.bundle],
    ],
    afresh=bundle.standing,
)
RELEASE_REPORT = Stage(
    "release_report",
    "The page to sign off: the current release's length, precision, decisions, exposure, fairness and changes.",
    "release",
    [RELEASE, EVALUATION_REPORT, STOPPING_REPORT],
    [[dossier.dossier], [pages.release_pages]],
    page=INDEX_PAGE,
    afresh=pages.summary,
)

STAGES = [
    RESPONSES,
    BANK_REVIEW,
    ITEM_BANKS,
    FOLDS,
    FOLD_BANKS,
    TRAINING,
    REPLAYS,
    MULTISTAGE,
    MASTERY,
    METRICS,
    STOPPING_RULES,
    EVALUATION_REPORT,
    STOPPING_REPORT,
    RELEASE_BANK,
    RELEASE,
    RELEASE_REPORT,
]
