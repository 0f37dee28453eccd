"""A calibrated item bank."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.base.devices import resolve_device
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.interface import Convergence, ResponseModel
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.registry import MODELS

IMPORTED = "imported"
"""The flag of an item whose parameters were estimated elsewhere."""
_AS_IF_ANSWERED = 1000


@dataclass(frozen=True)
class CohortFit:
    """What a calibration against an anchor found.

    Attributes:
        mean, sd: Of the students' overall ability, on the anchor's scale.
        drift: One row per known item that has new answers: `item_id`, their number as `responses`, the `shift` in its
            logit (positive if it has become easier), the `p_value` of no change, and whether it has `drifted`.
    """

    students: int
    mean: float
    sd: float
    drift: pd.DataFrame


@dataclass(frozen=True)
class Bank:
    """Items with their parameters. It holds nothing about any one student.

    Attributes:
        model: The response model's registered name.
        structure: The options of its own that it was fitted with.
        parameters: One row per item: `item_id`, the model's parameters and their standard errors,
            `responses`, `proportion_correct` (the mean share of the marks), `flag` and `skills`. An item with partial
            credit has `step_1`, `step_2` and so on, and its `difficulty` is their mean. Edit a value, or drop or
            reorder rows, and whatever uses the bank follows.
        items: The same rows of the log's item table, with any enemies and attributes.
        weights: The tensors that calibration gave.
        item_prior: The estimated distribution of item parameters; empty under ``prior=None``.
        candidates: The structures that validation students chose among, if they did, with their losses.
        covariance: Of each logistic item's loadings, intercept and any logit of guessing, (items, P, P), if known.
        cohort: Only in a bank that was calibrated against an anchor.
        drift_evidence: What the cohorts since each item's estimate say against it, in the form of `models.drift`.
        unedited: `parameters` as they were when the bank was made.
    """

    model: str
    structure: dict[str, Any]
    parameters: pd.DataFrame
    items: pd.DataFrame
    weights: dict[str, Tensor]
    item_prior: dict[str, float]
    convergence: Convergence
    candidates: list[dict[str, Any]] = field(default_factory=list)
    covariance: Tensor | None = field(default=None, repr=False)
    cohort: CohortFit | None = None
    drift_evidence: Tensor | None = field(default=None, repr=False)
    unedited: pd.DataFrame = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.unedited is None:
            object.__setattr__(self, "unedited", self.parameters.copy())

    def __len__(self) -> int:
        return len(self.parameters)

    def response_model(self, device: str | torch.device = "cpu", dtype: torch.dtype = torch.float32) -> ResponseModel:
        target = resolve_device(device)
        weights = self.as_edited().weights
        return MODELS[self.model].build({name: value.to(target, dtype) for name, value in weights.items()})

    @property
    def evidence(self) -> np.ndarray:
        """How many answers each item's estimate rests on. An imported one that does not say is taken as settled."""
        answers = self.parameters["responses"].to_numpy()
        return np.where((answers == 0) & (self.parameters["flag"] == IMPORTED), _AS_IF_ANSWERED, answers)

    @property
    def mean_shares(self) -> pd.Series:
        """`proportion_correct` or, in an imported bank that has none, what the model expects of the population."""
        shares = self.parameters["proportion_correct"]
        if shares.notna().any():
            return shares
        model = self.response_model()
        return pd.Series(model.predict(model.prior(1), torch.arange(len(self))[None])[0].double().numpy())

    @property
    def has_partial_credit(self) -> np.ndarray:
        """For each item."""
        categories = Categories.of_weights(self.weights)
        return categories.is_partial.numpy() if categories else np.zeros(len(self), dtype=bool)

    @property
    def marks_worth(self) -> np.ndarray:
        """What each item adds to a raw score: its maximum mark, or 1 in a bank whose items are all right or wrong."""
        return max_scores(self.items) if "floors" in self.weights else np.ones(len(self))

    @property
    def curve_slopes(self) -> np.ndarray:
        """Each item's discrimination or, with partial credit, that of the 2PL curve nearest its expected mark.

        A slope per step is smaller in an item of many steps. These can be compared across all items.
        """
        slopes = self.parameters["discrimination"].to_numpy()
        if not self.has_partial_credit.any():
            return slopes
        model = self.response_model()
        of_credit = model.linearize(model.prior(1).mean, torch.arange(len(self))[None])[1][0, :, 0]
        return np.where(self.has_partial_credit, of_credit.numpy(), slopes)

    def require_same_maxima(self, items: pd.DataFrame, has_partial_credit: np.ndarray) -> None:
        """For the item table of some answers. A partial mark means nothing under another maximum."""
        ours = pd.Index(self.parameters["item_id"]).get_indexer(items["item_id"])
        stated, known = max_scores(items), max_scores(self.items)[ours]
        has_marks = self.has_partial_credit[ours] | (has_partial_credit & ("max_score" in self.items))
        for item in np.flatnonzero((ours >= 0) & has_marks & (stated != known)):
            raise UatsError(
                f"Item '{items['item_id'].iloc[item]}' is marked out of {stated[item]:g} in these answers, and out of "
                f"{known[item]:g} in the bank. Give each item's max_score in an item table. An item whose marking has "
                "changed needs a new id."
            )

    @property
    def is_edited(self) -> bool:
        return not self.parameters.equals(self.unedited)

    def as_edited(self) -> "Bank":
        """The bank whose weights and items follow any changes to `parameters`."""
        if not self.is_edited:
            return self
        table = self.parameters.reset_index(drop=True)
        if missing := [name for name in self.unedited if name not in table]:
            raise UatsError(f"bank.parameters has lost the column {listed(missing)}. Put it back.")
        rows = pd.Index(self.unedited["item_id"]).get_indexer(table["item_id"])
        if not len(rows) or (rows < 0).any() or not table["item_id"].is_unique:
            raise UatsError("bank.parameters must hold one or more of the bank's own items, each once.")
        kept = replace(self, parameters=self.unedited).of_rows(rows)
        weights = MODELS[self.model].edited(kept.weights, kept.parameters, table)
        items = kept.items.assign(skills=table["skills"])
        return replace(kept, parameters=table, weights=weights, items=items, unedited=None)

    def of_rows(self, rows: np.ndarray) -> "Bank":
        """The bank of the items at these positions."""
        per_item, index = MODELS[self.model].item_weights, torch.tensor(rows)
        return replace(
            self,
            parameters=self.parameters.iloc[rows].reset_index(drop=True),
            items=self.items.iloc[rows].reset_index(drop=True),
            weights={name: value[index] if name in per_item else value for name, value in self.weights.items()},
            covariance=None if self.covariance is None else self.covariance[index],
            drift_evidence=None if self.drift_evidence is None else self.drift_evidence[index],
            unedited=None,
        )


def require_bank(bank: object, user: str) -> Bank:
    """For a public function that is given a bank."""
    if not isinstance(bank, Bank):
        raise UatsError(f"{user} takes the bank that calibrate returns, or release.bank, not a {type(bank).__name__}.")
    return bank.as_edited()
