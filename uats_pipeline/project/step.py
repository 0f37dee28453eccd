"""What a step of the pipeline is, and what the steps are called. A step's name is its asset key below the dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from uats_pipeline.evaluation.methods import Method
from uats_pipeline.training.registry import LEARNERS

if TYPE_CHECKING:
    from uats_pipeline.project.store import Stored

Stage = Literal["responses", "calibration", "report", "release"]


@dataclass(frozen=True)
class Step:
    """It is made again only if the code, its `arguments`, its `settings` or the files of a step before it change.

    Attributes:
        work: ``module:function`` in `project.steps`.
        after: The steps whose files it reads.
        settings: The keys of the dataset's file that it reads.
        checks: Blocking ones, with what each promises.
        advice: Checks that are reported, and block nothing.
        in_root: Its files go in the dataset's folder, and not in one named after it.
        still_holds: For a step that also depends on the shelf of releases: whether its stored result does.
    """

    name: str
    work: str
    description: str
    after: Sequence[str] = ()
    settings: Sequence[str] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    advice: Mapping[str, str] = field(default_factory=dict)
    in_root: bool = False
    still_holds: "Callable[[Stored], bool] | None" = None

    @property
    def trains(self) -> bool:
        return self.name.endswith("_training")

    @property
    def draws(self) -> bool:
        return self.name.endswith("_report")


LOG, FOLDS, REVIEW, METRICS, MULTISTAGE = "responses", "folds", "bank_review", "metrics", "multistage"
EVALUATION_REPORT, STOPPING_REPORT = "evaluation_report", "stopping_report"
EVALUATION_PAGE, STOPPING_PAGE = "evaluation.html", "stopping.html"
PAGES = {EVALUATION_REPORT: EVALUATION_PAGE, STOPPING_REPORT: STOPPING_PAGE}
ABILITY_ERROR, THEOREMS = "paper/ability_error", "paper/theorems"
BAMA_PAPER, MASTERY, STOPPING = "stopping/simulated", "stopping/mastery", "stopping/rules"
BASELINE = "release/baseline"
RECIPE, RELEASE_BANK, RELEASE_PANELS = "release/recipe", "release/bank", "release/panels"
RELEASE_CAT, RELEASE_TESTLETS = "release/cat_training", "release/testlets_training"
RELEASE_PRIORS, BUNDLE = "release/mastery_priors", "release/bundle"


def bank_step(model: str, fold: int | None) -> str:
    """`fold` is None for the bank that is calibrated on everyone."""
    return f"{model}/bank" if fold is None else f"{model}/fold_{fold}/bank"


def training_step(method: Method, fold: int) -> str:
    return f"{replay_step(method, fold)}_training"


def replay_step(method: Method, fold: int) -> str:
    return f"{method.model}/fold_{fold}/{method.selector}"


def selector_steps(method: Method, fold: int) -> list[str]:
    """All that a selector needs before it can ask questions."""
    return [LOG, FOLDS, bank_step(method.model, fold), *[training_step(method, fold)] * (method.selector in LEARNERS)]


def error_step(method: Method, fold: int) -> str:
    return f"{replay_step(method, fold)}_ability_error"


def choice_step(fold: int) -> str:
    return f"recommended/fold_{fold}/choice"


def recovery_step(fold: int) -> str:
    return f"recommended/fold_{fold}/ability_recovery"


def panels_step(design: str, fold: int) -> str:
    return f"mst/{design}/fold_{fold}/panels"


def testlets_step(design: str, model: str, fold: int) -> str:
    return f"mst/{design}/fold_{fold}/{model}_testlets_training"


def contest_step(design: str, fold: int) -> str:
    return f"mst/{design}/fold_{fold}/replays"


def sizes_step(fold: int) -> str:
    return f"mst/testlet_sizes/fold_{fold}"
