"""Fixed-parameter calibration (Kim, 2006): known items hold the scale, and the rest are fitted against them.

Every item has a normal prior of its own, written with its covariance so that a zero holds a parameter fixed.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.errors import UatsError
from uats_pipeline.models.algebra.small_matrices import diagonals, times
from uats_pipeline.models.anchoring.cohort import Cohort, Weighing
from uats_pipeline.models.anchoring.drift import measure_drift, with_earlier
from uats_pipeline.models.anchoring.earlier_steps import EarlierSteps
from uats_pipeline.models.bank import Bank, CohortFit
from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.logistic.item_prior import FLAT_VARIANCE, TYPICAL_MEAN, TYPICAL_VARIANCE, estimate_variance
from uats_pipeline.models.logistic.items import LogisticWeights
from uats_pipeline.models.logistic.parameters import item_table, model_weights, parameter_matrix, parameter_table
from uats_pipeline.models.logistic.step_control import StepControl, largest_move
from uats_pipeline.models.marks.steps import StepEstimates, offset_variance
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.uncertain_answer import given_guessing
from uats_pipeline.models.registry import MODELS

SETTLED = 100
"""An estimate that rests on this many answers is held fixed in a retrain."""
_TOLERANCE = 1e-3
_ROUNDS = 4
# With more drifted than this, the rest cannot be trusted to hold the scale, and all stay as they were.
_MOST_DRIFTED = 0.8
_DRIFT_VARIANCE = (0.6**2, 1.5**2)
_LATER_LOADING_VARIANCE = 0.1**2


def can_anchor(model: str) -> bool:
    return isinstance(MODELS[model], LogisticWeights)


def fit_anchored(
    responses: ResponseMatrix,
    anchor: Bank,
    options: FitOptions,
    *,
    updated: np.ndarray | None = None,
    is_used: np.ndarray | None = None,
) -> Bank:
    """The anchor's items and the log's, on the anchor's scale.

    Args:
        updated: Flags the anchor's items that move from their estimates toward the new answers, drifted or not.
        is_used: Flags the responses that are in the anchor's estimates already. They tell only of their student.
    """
    if not can_anchor(anchor.model):
        raise UatsError(f"A {anchor.model} bank cannot be an anchor, since its items have no parameters of their own.")
    anchor.require_same_maxima(
        responses.item_table[responses.is_answered], responses.has_partial_credit[responses.is_answered]
    )
    responses = responses.on_items(merged_items(responses.item_table, anchor.items))
    row = pd.Index(anchor.parameters["item_id"]).get_indexer(responses.item_table["item_id"])
    is_known = (row >= 0) & (anchor.evidence[row] > 0)
    if not is_known[responses.item].any():
        raise UatsError("The log has no answer to any item of the anchor, so nothing ties it to the anchor's scale.")
    is_used = is_known[responses.item] & (False if is_used is None else is_used)
    outcomes = responses.item_credit(~is_used)
    is_updated = is_known & (False if updated is None else updated[row])
    steps = EarlierSteps.of(responses, anchor, row, is_known, is_updated, options)
    fit = _Fit(responses, is_used, _Earlier.of(anchor, row, is_known, is_updated, options), steps, options)
    fit.run(torch.from_numpy(is_known & outcomes.any(1)).to(options.device))
    return _bank(fit, anchor, responses.item_table, row, is_known, is_updated, outcomes)


def merged_items(newer: pd.DataFrame, older: pd.DataFrame) -> pd.DataFrame:
    """One item table of both, sorted by id. What the newer says of an item replaces what the older said."""
    tables = [table.set_index("item_id") for table in (newer, older)]
    if "skills" in newer:
        tables[0]["skills"] = tables[0]["skills"].where(tables[0]["skills"].map(len) > 0)
    merged = tables[0].combine_first(tables[1])[list(dict.fromkeys([*tables[0], *tables[1]]))].sort_index()
    for name in merged.columns.intersection(["skills", "enemies"]):
        merged[name] = [list(each) if isinstance(each, list | np.ndarray) else [] for each in merged[name]]
    return merged.reset_index()


@dataclass(frozen=True)
class _Earlier:
    """What was known of each item before these answers. A new item has the bank's mean and spread.

    Attributes:
        parameters: (items, P).
        freedom: The prior's covariance, which is zero for an item that stays as it is unless it has drifted.
        freedom_if_drifted: The same for one that has, (P, P).
        uncertainty: Of the slope and the intercept, whose places among the parameters are `line`, (items, 2, 2).
        evidence: Of drift, too weak so far to act on.
    """

    parameters: Tensor
    freedom: Tensor
    freedom_if_drifted: Tensor
    uncertainty: Tensor
    evidence: Tensor
    line: list[int]

    @classmethod
    def of(
        cls, anchor: Bank, row: np.ndarray, is_known: np.ndarray, is_updated: np.ndarray, options: FitOptions
    ) -> "_Earlier":
        index, known, updated = (torch.tensor(values) for values in (row, is_known, is_updated))
        parameters, dimensions = parameter_matrix(anchor.weights)[index], anchor.weights["loadings"].shape[1]
        line, covariance = [0, dimensions], _covariance(anchor, parameters.shape[1], dimensions)[index]
        mean = parameters[known].mean(0)
        if len(mean) > dimensions + 1:
            # An item with partial credit has no guessing, and says nothing of that of the others.
            can_be_guessed = known & ~torch.tensor(anchor.has_partial_credit[row])
            mean[-1] = parameters[can_be_guessed, -1].mean().nan_to_num(TYPICAL_MEAN[2])
            parameters[~can_be_guessed, -1] = mean[-1]
        slope, intercept, guessing = TYPICAL_VARIANCE if options.estimate_prior else FLAT_VARIANCE
        later = _LATER_LOADING_VARIANCE if options.estimate_prior else slope
        variance = mean.new_tensor([slope, *[later] * (dimensions - 1), intercept, guessing][: len(mean)])
        if options.estimate_prior:
            variance = estimate_variance((parameters[known] - mean).square().sum(0), known.sum(), variance)
            # Where answers are plenty, a bad new item must be free to look bad.
            if np.median(anchor.evidence) >= SETTLED:
                variance[0] = variance[0].clamp(min=_DRIFT_VARIANCE[0])
        if_drifted, is_free = torch.zeros_like(mean), torch.ones_like(mean)
        if_drifted[line] = mean.new_tensor(_DRIFT_VARIANCE if options.estimate_prior else FLAT_VARIANCE[:2])
        is_free[0] = not getattr(MODELS[anchor.model], "shared_slope", False)
        freedom = torch.where(known[:, None, None], covariance * updated[:, None, None], variance.diag())
        evidence = torch.zeros(len(anchor), 2, 3) if anchor.drift_evidence is None else anchor.drift_evidence
        parts = (
            torch.where(known[:, None], parameters, mean),
            freedom * is_free * is_free[:, None],
            (if_drifted * is_free).diag(),
            given_guessing(covariance + 1e-12 * torch.eye(len(mean)), dimensions)[:, line][:, :, line],
            evidence[index].double() * known[:, None, None],
        )
        first, second, third, fourth, fifth = (part.to(options.device) for part in parts)
        return cls(first, second, third, fourth, fifth, line)


def _covariance(bank: Bank, size: int, dimensions: int) -> Tensor:
    """A bank that has none stored gets the variances that its standard errors and its counts imply."""
    if bank.covariance is not None:
        return bank.covariance.double()
    table, variances = bank.parameters, torch.zeros(len(bank), size, dtype=torch.float64)
    share = table["proportion_correct"].fillna(0.5)
    variances[:, 0] = torch.tensor(table["discrimination_se"].to_numpy()) ** 2
    information = table["responses"] * share * (1 - share) + 1 / TYPICAL_VARIANCE[1]
    variances[:, dimensions] = 1 / torch.tensor(information.to_numpy())
    return variances.diag_embed()


class _Fit:
    """Fits the free items and the cohort, frees the items that have drifted, and fits again until none changes side."""

    def __init__(
        self,
        responses: ResponseMatrix,
        is_used: np.ndarray,
        earlier: _Earlier,
        steps: EarlierSteps | None,
        options: FitOptions,
    ) -> None:
        self.earlier, self._options, self._has_twins = earlier, options, bool(is_used.any())
        if self._has_twins:
            # A used answer goes to a twin of its item, which stays as it was.
            twins = responses.item_table.iloc[np.arange(responses.shape[1]).repeat(2)]
            responses = replace(responses, item_table=twins, item=2 * responses.item + is_used)
            steps = steps and steps.with_twins()
        self.cohort, self.parameters = (
            Cohort(responses, steps.start(options.device) if steps else None, earlier.line[1], options.device),
            earlier.parameters,
        )

    def run(self, is_tested: Tensor) -> None:
        is_slow = self._find_drift(is_tested)
        # Drift is tested in the slope and the intercept, but an item that has drifted may have new steps too.
        is_freed = self._with_twins(self.is_drifted & ~is_slow)
        if (steps := self.cohort.steps) and is_freed[steps.rows].any():
            steps.release(is_freed, offset_variance(self._options.estimate_prior))
            self._settle(is_slow)

    @property
    def steps(self) -> StepEstimates | None:
        found = self.cohort.step_estimates(self._with_twins(self.covariance))
        return found.of_items(2 * torch.arange(len(self.parameters))) if found and self._has_twins else found

    def _with_twins(self, values: Tensor) -> Tensor:
        return torch.stack([values, torch.zeros_like(values)], dim=1).flatten(0, 1) if self._has_twins else values

    def _find_drift(self, is_tested: Tensor) -> Tensor:
        """Returns the drifted items that took several cohorts to show it."""
        earlier = self.earlier
        self.is_drifted = is_slow = torch.zeros_like(is_tested)
        for round_number in range(1, _ROUNDS + 1):
            evidence = self._evidence(self._settle(is_slow))
            self.evidence = with_earlier(evidence, earlier.evidence)
            self.drift, over_time = (measure_drift(each, earlier.uncertainty) for each in (evidence, self.evidence))
            is_found = is_tested & (self.drift.is_found | over_time.is_found)
            if is_found.sum() > _MOST_DRIFTED * is_tested.sum():
                self.is_suspect = is_found | self.is_drifted
                break
            if round_number == _ROUNDS or is_found.equal(self.is_drifted):
                self.is_suspect = self.is_drifted
                break
            self.is_drifted, is_slow = is_found, is_found & ~self.drift.is_found
        return is_slow

    def _settle(self, is_slow: Tensor) -> Weighing:
        """An item whose drift shows only over several cohorts is fitted to the evidence of them all."""
        earlier, line = self.earlier, self.earlier.line
        freedom = torch.where(self.is_drifted[:, None, None], earlier.freedom_if_drifted, earlier.freedom)
        place = torch.eye(freedom.shape[1]).to(freedom)[line]
        kept = earlier.evidence * is_slow[:, None, None]
        kept_information, kept_gradient = place.T @ kept[..., :2] @ place, kept[..., 2] @ place
        self.parameters = self.parameters.where(diagonals(freedom) > 0, earlier.parameters)
        self.convergence, steps = Convergence(self._options.tolerance or _TOLERANCE), StepControl(self.parameters, 1.0)
        while not self.convergence.is_over(self._options.max_iterations, at_least=5):
            weighing = self._weigh()
            system = freedom @ (weighing.information + kept_information)
            diagonals(system).add_(1)
            self.covariance = torch.linalg.solve(system, freedom)
            away = self.parameters - earlier.parameters
            pull = weighing.gradient + times(weighing.information, away) + kept_gradient
            move = times(self.covariance, pull) - away
            changes = largest_move(move, self.covariance), weighing.change, self.cohort.follow(self._with_twins(move))
            self.convergence.add(weighing.log_likelihood, max(changes))
            self.parameters = self.parameters + steps.limit(move)
        return weighing

    def _weigh(self) -> Weighing:
        if not self._has_twins:
            return self.cohort.weigh(self.parameters)
        both = self.cohort.weigh(torch.stack([self.parameters, self.earlier.parameters], dim=1).flatten(0, 1))
        return replace(both, gradient=both.gradient[::2], information=both.information[::2])

    def _evidence(self, weighing: Weighing) -> Tensor:
        """At the earlier parameters, wherever an item has been moved to."""
        line = self.earlier.line
        gradient = weighing.gradient + times(weighing.information, self.parameters - self.earlier.parameters)
        return torch.cat([weighing.information[:, line][:, :, line], gradient[:, line, None]], dim=2)


def _bank(
    fit: _Fit,
    anchor: Bank,
    items: pd.DataFrame,
    row: np.ndarray,
    is_known: np.ndarray,
    is_updated: np.ndarray,
    outcomes: np.ndarray,
) -> Bank:
    """An item that was not moved keeps its row and its weights to the last digit."""
    is_drifted, dimensions = fit.is_drifted.cpu().numpy(), fit.earlier.line[1]
    stays = is_known & ~is_drifted & ~(is_updated & outcomes.any(1))
    old, parameters, covariance = anchor.of_rows(row), fit.parameters.cpu(), fit.covariance.cpu()
    old_covariance, kept = _covariance(old, parameters.shape[1], dimensions), torch.tensor(stays)
    # Parameters that a fit held fixed are as uncertain as they were.
    is_held = (diagonals(covariance) == 0).double()
    covariance = covariance + old_covariance * is_held[:, None] * is_held[..., None]
    covariance[kept] = old_covariance[kept]

    share = old.parameters["proportion_correct"].fillna(0).to_numpy()
    counted = (old.parameters["responses"].to_numpy() * np.stack([1 - share, share]) * (is_known & ~is_drifted)).T
    steps = fit.steps
    table = item_table(items, parameter_table(parameters, covariance, dimensions, steps), counted.round(6) + outcomes)
    columns = table.columns.drop(["item_id", "skills"]).intersection(old.parameters.columns)
    table.loc[stays, columns] = old.parameters.loc[stays, columns]
    table.loc[is_drifted & (table["flag"] == ""), "flag"] = "drifted"
    weights = model_weights(parameters, dimensions, steps)
    for name in weights.keys() & {"loadings", "intercept", "guessing"}:
        weights[name][kept] = old.weights[name][kept]

    drift = {"item_id": items["item_id"], "responses": np.rint(outcomes.sum(1)).astype(int)}
    drift |= {"shift": fit.drift.shift.cpu(), "p_value": fit.drift.p_value.cpu(), "drifted": fit.is_suspect.cpu()}
    tested = pd.DataFrame(drift)[is_known & outcomes.any(1)].reset_index(drop=True)
    return replace(
        anchor,
        parameters=table,
        items=items,
        weights=weights,
        convergence=fit.convergence,
        covariance=covariance.float(),
        drift_evidence=(fit.evidence.cpu() * kept[:, None, None]).float(),
        cohort=CohortFit(fit.cohort.students, fit.cohort.mean, fit.cohort.sd, tested),
        unedited=None,
    )
