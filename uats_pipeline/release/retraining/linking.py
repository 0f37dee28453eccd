"""Put a bank that was fitted anew on the scale of the current release, through the items that they share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.optimize import least_squares
from torch import Tensor

from uats_pipeline.base.checks import Check
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.logistic.parameters import step_names
from uats_pipeline.models.overall import overall_curves
from uats_pipeline.models.registry import MODELS
from uats_pipeline.release.retraining.diagnosis import LINK_CHECK

_ABILITIES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
LEAST_COMMON, _MOST_COMPARED = 5, 5000
_DRIFT_RMSD, _DRIFT_CHI_SQUARE = 0.05, 20.0
_MOST_DRIFTED = 1 / 3
_WIDEST_RATIO = 2.0
_ROUNDS = 4


@dataclass(frozen=True)
class Link:
    """Attributes:
    bank: On the old scale if the `check` passed, and otherwise as it was.
    items: One row per common item, with the `rmsd` between its two curves, and whether it `drifted`.
    mean, sd: Of the new bank's population, on the old scale.
    """

    bank: Bank
    items: pd.DataFrame
    mean: float
    sd: float
    check: Check


def link(new: Bank, old: Bank) -> Link:
    """Rotate the loadings onto the old ones, then match the items' curves in origin and unit (Haebara, 1980).

    Items that drifted are left out, and the fit is repeated. The prior on ability stays the old scale's standard
    normal, so that the same answers keep the same score when a cohort is abler.
    """
    in_old = pd.Index(old.parameters["item_id"]).get_indexer(new.parameters["item_id"])
    counts = new.evidence, old.evidence[in_old] * (in_old >= 0)
    is_shared, is_alike = (counts[0] > 0) & (counts[1] > 0), new.has_partial_credit == old.has_partial_credit[in_old]
    ours = np.flatnonzero(is_shared & is_alike)
    theirs, evidence = in_old[ours], 1 / (1 / counts[0][ours] + 1 / counts[1][ours])
    table = pd.DataFrame({"item_id": new.parameters["item_id"].array.take(ours), "rmsd": np.nan, "drifted": False})
    if len(ours) < min(LEAST_COMMON, len(old)):
        message = f"Only {len(ours)} items are shared with the current release, too few to put the two on one scale."
        differently = " The others have partial credit in one of the two alone. To start a new scale, use: uats promote"
        message += differently if (is_shared & ~is_alike).any() else " Check that it is this exam's file."
        return Link(new, table, 0.0, 1.0, Check(LINK_CHECK, False, message))
    old_curves = _Curves(old, theirs)(np.zeros(2))
    variance = _WEIGHTS @ (old_curves * (1 - old_curves))
    is_anchor = np.ones(len(ours), dtype=bool)
    for _ in range(_ROUNDS):
        anchors = np.flatnonzero(is_anchor)[np.argsort(-evidence[is_anchor], kind="stable")[:_MOST_COMPARED]]
        turned = _rotated(new, old, ours[anchors], theirs[anchors], evidence[anchors])
        shifts = (
            min(_dimensions(new), _dimensions(old)) if "loadings" in new.weights and "loadings" in old.weights else 1
        )
        change = _match(turned, ours[anchors], old_curves[:, anchors], evidence[anchors], shifts)
        squares = _WEIGHTS @ (_Curves(turned, ours)(change) - old_curves) ** 2
        drifted = (squares > _DRIFT_RMSD**2) & (squares * evidence / variance > _DRIFT_CHI_SQUARE)
        if (drifted == ~is_anchor).all() or drifted.mean() > 0.8:
            break
        is_anchor = ~drifted
    scale, shift = float(np.exp(change[0])), torch.tensor(change[1:], dtype=torch.float32)
    mean, sd = -float(shift[0]) / scale, 1 / scale
    passed = bool(np.average(drifted, weights=evidence) <= _MOST_DRIFTED) and 1 / _WIDEST_RATIO < sd < _WIDEST_RATIO
    message = (
        f"{drifted.sum():,} of {len(ours):,} common items drifted. On the current scale the students have mean "
        f"{mean:z.2f} and standard deviation {sd:.2f}."
    ) + ("" if passed else " That is too unlike the current release to link: check the answers and the key.")
    linked = _rescaled(turned, scale, shift) if passed else new
    return Link(
        linked,
        table.assign(rmsd=np.sqrt(squares), drifted=drifted),
        mean,
        sd,
        Check(LINK_CHECK, passed, message),
    )


class _Curves:
    """The items' chances at `_ABILITIES` of the old scale, given the log of the unit and each shift."""

    def __init__(self, bank: Bank, items: np.ndarray) -> None:
        self._model, self._items, self._dimensions = (
            bank.response_model(dtype=torch.float64),
            torch.tensor(items),
            _dimensions(bank),
        )

    def __call__(self, change: np.ndarray) -> np.ndarray:
        points = np.zeros((len(_ABILITIES), self._dimensions))
        points[:, : len(change) - 1] = change[1:]
        points[:, 0] += np.exp(change[0]) * _ABILITIES
        return overall_curves(self._model, torch.from_numpy(points), self._items)[0].numpy()


def _match(bank: Bank, items: np.ndarray, target: np.ndarray, evidence: np.ndarray, shifts: int) -> np.ndarray:
    curves, weights = _Curves(bank, items), np.sqrt(_WEIGHTS[:, None] * evidence)

    def misfit(change: np.ndarray) -> np.ndarray:
        # The later dimensions may hardly matter to any item, so their shifts are held near 0.
        return np.r_[(weights * (curves(change) - target)).ravel(), change[2:] * np.sqrt(0.001 * evidence.sum())]

    return least_squares(misfit, np.zeros(1 + shifts), bounds=(-4, 4)).x


def _dimensions(bank: Bank) -> int:
    return bank.response_model().prior(1).mean.shape[1]


def _rotated(new: Bank, old: Bank, ours: np.ndarray, theirs: np.ndarray, evidence: np.ndarray) -> Bank:
    """Orthogonal Procrustes. A dimension that the old bank lacks is taken to have had no loadings."""
    if "loadings" not in new.weights or "loadings" not in old.weights or _dimensions(new) == 1:
        return new
    loadings, aimed = new.weights["loadings"], old.weights["loadings"][theirs]
    aimed = torch.nn.functional.pad(aimed, (0, loadings.shape[1] - aimed.shape[1]))
    left, _, right = torch.linalg.svd(loadings[ours].T @ (aimed * torch.tensor(evidence).float()[:, None]))
    return _with_weights(new, new.weights | {"loadings": loadings @ left @ right}, 1.0)


def _rescaled(bank: Bank, scale: float, shift: Tensor) -> Bank:
    return _with_weights(bank, MODELS[bank.model].rescaled(bank.weights, scale, shift), scale, float(shift[0]))


def _with_weights(bank: Bank, weights: dict[str, Tensor], scale: float, shift: float = 0.0) -> Bank:
    """The standard errors are only rescaled: they leave out the link's own error."""
    table = bank.parameters.copy()
    table[["discrimination", "discrimination_se"]] *= scale
    table["difficulty"], table["difficulty_se"] = (table["difficulty"] - shift) / scale, table["difficulty_se"] / scale
    if "loadings" in weights:
        loadings = weights["loadings"].double().numpy()
        table[["discrimination", *table.filter(like="loading_").columns]] = loadings
        table["difficulty"] = -weights["intercept"].numpy() / loadings[:, 0]
    if steps := step_names(table):
        moved = table[["difficulty"]].to_numpy() - weights["offsets"].numpy() / table[["discrimination"]].to_numpy()
        table[steps] = np.where(table[steps].notna(), moved, np.nan)
        table[[f"{name}_se" for name in steps]] /= scale
    return replace(bank, weights=weights, parameters=table, covariance=None, drift_evidence=None, unedited=None)
