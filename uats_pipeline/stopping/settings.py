"""When to stop. This module loads no torch, so that a dataset's file can be checked quickly."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from uats_pipeline.base.registry import Registry
from uats_pipeline.errors import UatsError
from uats_pipeline.stopping.registry import STOPPING_RULES

if TYPE_CHECKING:
    from uats_pipeline.administration.interfaces import StoppingRule

PASS_MARK, LEARNED = "pass_mark", "learned"
_CAT_RULES: "Registry[Callable[..., StoppingRule]]" = Registry(
    "stopping rule",
    STOPPING_RULES.built_in
    | {
        PASS_MARK: "uats_pipeline.stopping.decided:SureOfDecision",
        LEARNED: "uats_pipeline.stopping.learned:LearnedStop",
    },
)
_LONGEST = 500
_FARTHEST_CUT = 4


@dataclass(frozen=True)
class StoppingSettings:
    """The released CAT's rule. Each rule takes the options that it has a use for.

    A `confidence` of None lets validation students choose it, for the rule `pass_mark`.
    """

    rule: str = "fixed_length"
    min_questions: int = 1
    standard_error: float = 0.35
    cut: float = 0.0
    confidence: float | None = 0.95
    epsilon: float = 0.05
    statistic: Literal["mean", "variance"] = "mean"
    streak: int = 3

    def __post_init__(self) -> None:
        _CAT_RULES.require(self.rule)
        if min(self.min_questions, self.streak) < 1 or min(self.standard_error, self.epsilon) <= 0:
            raise UatsError("min_questions, streak, standard_error and epsilon must each be above 0.")
        if self.confidence is not None:
            _require_confidence(self.confidence)

    def build(self, max_questions: int, **parts: Any) -> "StoppingRule":
        """`parts` are what some rules need beyond the settings: `trusts_prior`, `chance_of_passing`, `selector`."""
        rule = _CAT_RULES[self.rule]
        own = {field.name for field in fields(rule)}  # type: ignore[arg-type]
        options = {name: value for name, value in asdict(self).items() if value is not None} | parts
        return rule(max_questions, **{name: value for name, value in options.items() if name in own})


@dataclass(frozen=True)
class MasterySettings:
    """Attributes:
    cut_on: `accuracy`, or `z` for the paper's score, which then needs `tau_s`.
    tau_s: None is each skill's 95th percentile of response times.
    confidence: None lets validation students choose.
    epsilons: Those at which the paper's rules are tried.
    """

    cut: float = 0.75
    cut_on: Literal["accuracy", "z"] = "accuracy"
    tau_s: float | None = None
    confidence: float | None = None
    min_questions: int = 1
    max_questions: int = 20
    epsilons: tuple[float, ...] = (0.01, 0.02, 0.05)
    streak: int = 3

    def __post_init__(self) -> None:
        if not 0 < self.cut < 1:
            raise UatsError("cut is a share, between 0 and 1.")
        if self.cut_on == "z" and self.tau_s is None:
            raise UatsError("a cut on z needs your own tau_s: the longest time, in seconds, that still scores.")
        if not 1 <= self.min_questions <= self.max_questions <= _LONGEST:
            raise UatsError(f"it needs 1 <= min_questions <= max_questions <= {_LONGEST}.")
        if min(*self.epsilons, self.streak, 1 if self.tau_s is None else self.tau_s) <= 0:
            raise UatsError("epsilons, streak and tau_s must each be above 0.")
        if self.confidence is not None:
            _require_confidence(self.confidence)


def require_ability(cut: float) -> None:
    """For a cut in a CAT."""
    if abs(cut) > _FARTHEST_CUT:
        raise UatsError(
            f"the cut is {cut:g}, but it is an ability: standard deviations from the mean student, between "
            f"-{_FARTHEST_CUT} and {_FARTHEST_CUT}. It is not a mark or a percentage. `uats score` gives the ability "
            "of a student who has just reached your pass mark."
        )


def _require_confidence(confidence: float) -> None:
    if not 0.5 <= confidence < 1:
        raise UatsError("confidence must be from 0.5 to below 1.")
