"""All that is reported of a student, the same for a sitting and for a file of answers."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.scoring.full_form import FullForm, PassMark
from uats_pipeline.scoring.person_fit import UNUSUAL_BELOW, person_fit
from uats_pipeline.scoring.settings import Scale
from uats_pipeline.scoring.skills import SkillScores
from uats_pipeline.scoring.warm import warm_estimate
from uats_pipeline.simulation.batches import Query

_ABILITY = Scale(0.0, 1.0)


class Reporting:
    """With no `scale`, scores are abilities. `passing` has the fields of any `PassMark`."""

    def __init__(
        self,
        bank: Bank,
        model: ResponseModel,
        scale: Scale | None,
        passing: dict[str, float] | None,
        skill_spread: float = 0.0,
    ) -> None:
        self._bank, self._model, self._passing, self._skill_spread = bank, model, passing, skill_spread
        self.has_scale, self.scale = scale is not None, scale or _ABILITY

    @cached_property
    def form(self) -> FullForm:
        return FullForm(self._bank, self._model)

    @cached_property
    def pass_mark(self) -> PassMark | None:
        return (
            PassMark(self.form, *(self._passing[name] for name in ("marks", "shift", "widening")))
            if self._passing
            else None
        )

    @torch.inference_mode()
    def scores(self, belief: Posterior, record: Query) -> pd.DataFrame:
        """One row per student. `docs/scores.md` describes the columns."""
        estimate, rest = (belief.ability, belief.standard_error), self.form.rest(*vars(record).values())
        measured = *estimate, self.form.expected_mark(*estimate, rest), *warm_estimate(self._model, belief, record)
        ability, error, expected, warm, warm_error = (values.double().numpy() for values in measured)
        table = pd.DataFrame({"ability": ability, "standard_error": error})
        if self.has_scale:
            table["scaled_score"] = self.scale(ability)
        table["score_low"], table["score_high"] = (self.scale(ability + sign * 1.96 * error) for sign in (-1, 1))
        table["percentile"], table["expected_mark"] = 100 * ndtr(ability), expected
        if self.pass_mark:
            table["pass_probability"] = self.pass_mark.chance(*estimate, rest).double().numpy()
            table["passed"] = (table["pass_probability"] >= 0.5).astype("boolean")
        table["warm_score"], table["warm_standard_error"] = self.scale(warm), self.scale.sd * warm_error
        table["person_fit"] = person_fit(self._model, belief, *vars(record).values()).double().numpy()
        return table.assign(unusual=table["person_fit"] < UNUSUAL_BELOW)

    @torch.inference_mode()
    def skill_scores(self, belief: Posterior, record: Query) -> pd.DataFrame:
        """One row per student and skill, indexed by the student's place in the batch."""
        skills, students = self._skills, len(record.items)
        ability, error, adds = (values.numpy().ravel() for values in skills(belief, record))
        columns = {
            "skill": pd.array(np.tile(skills.names, students), str),
            "score": self.scale(ability.astype(float)),
            "standard_error": self.scale.sd * error.astype(float),
            "questions": skills.totals(record, record.present).flatten().long().numpy(),
            "adds_to_total": adds,
        }
        return pd.DataFrame(columns, np.arange(students).repeat(len(skills.names)))

    @cached_property
    def _skills(self) -> SkillScores:
        return SkillScores(self._bank, self._model, self._skill_spread)
