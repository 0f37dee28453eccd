"""How each item's curve compares with its data, and where along the scale the bank is informative."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import stats

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.logistic.parameters import parameter_matrix
from uats_pipeline.models.logistic.quadrature import GridResponses, expectation
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import ADJACENT
from uats_pipeline.models.marks.steps import Steps
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.groups import LEAST_FOR_MODEL

_BAND_EDGES = torch.tensor([-1.7, -1.2, -0.7, -0.2, 0.3, 0.8, 1.3, 1.8])
_THIRDS = torch.tensor([-0.43, 0.43])
_LEAST_EXPECTED = 5


@dataclass(frozen=True)
class ItemFit:
    """Each student is spread over ability bands by their posterior. The band arrays are (items, bands).

    Attributes:
        observed, expected, variance: Of the credit.
        bands: Each student's share in each band, (students, bands).
        abilities, errors: Each student's posterior mean and standard deviation.
        scale: One row per `ability` node, with the students' `density`, and the `information` and the conditional
            `standard_error` of a typical record.
    """

    attempts: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    band_ability: np.ndarray
    bands: np.ndarray
    abilities: np.ndarray
    errors: np.ndarray
    scale: pd.DataFrame

    def statistics(self) -> pd.DataFrame:
        """`rmsd` between the observed and fitted curves, weighted by attempts, and a conservative `fit_p`."""
        squares = self.attempts * (self.observed - self.expected) ** 2
        is_testable = self.attempts * np.minimum(self.expected, 1 - self.expected) >= _LEAST_EXPECTED
        with np.errstate(divide="ignore", invalid="ignore"):
            chi_square = np.where(is_testable, squares / self.variance, 0).sum(1)
            rmsd = np.sqrt(squares.sum(1) / self.attempts.sum(1))
        return pd.DataFrame({"rmsd": rmsd, "fit_p": stats.chi2.sf(chi_square, is_testable.sum(1) - 2)})

    def curves(self, item_ids: pd.Series) -> pd.DataFrame:
        """One row per item and band that a student's worth of `attempts` fell in."""
        columns = {"ability": self.band_ability} | {
            name: vars(self)[name] for name in ("attempts", "observed", "expected")
        }
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
        table.insert(0, "item_id", item_ids.array.repeat(self.attempts.shape[1]))
        return table[table["attempts"] >= 1].reset_index(drop=True)

    @property
    def marginal_reliability(self) -> float:
        """The share of the variance of ability that the estimates have."""
        return float(self.abilities.var() / (self.abilities.var() + np.mean(self.errors**2)))


def fit_items(responses: ResponseMatrix, bank: Bank) -> ItemFit:
    """For a 2PL bank."""
    cpu, categories, steps = torch.device("cpu"), Categories.of_weights(bank.weights), None
    if categories:
        offsets = bank.weights["offsets"]
        steps = Steps(ADJACENT, categories, offsets, (offsets, torch.zeros(len(bank))), cpu)
    log = GridResponses(responses, steps, cpu)
    grid, step = log.grid, expectation(log, parameter_matrix(bank.weights), torch.zeros(len(bank), 2, 2))
    earned = log.products.correct_t @ step.posterior
    curves = bank.response_model().mark_curves(grid[:, None], torch.arange(len(bank))[None])
    if log.marked:
        rows = log.marked.steps.rows
        earned[rows] = (log.marked.totals(step.posterior) * curves.shares[:, 0, rows, None]).sum(0)

    edges = _BAND_EDGES if responses.shape[0] >= LEAST_FOR_MODEL else _THIRDS
    bands = torch.eye(len(edges) + 1)[torch.bucketize(grid, edges)]
    attempts, squares = step.attempts @ bands, curves.variance + curves.expected.square()
    observed, expected, mean_square, band_ability = (
        (weighted @ bands / attempts.clamp(min=1e-12)).numpy()
        for weighted in (earned, *(step.attempts * each for each in (curves.expected.T, squares.T, grid)))
    )
    information = (curves.information * curves.direction[..., 0].square()) @ step.attempts.sum(1) / responses.shape[0]
    scale = {"ability": grid, "density": step.posterior.mean(0) / (grid[1] - grid[0]), "information": information}
    table = pd.DataFrame({name: column.numpy() for name, column in scale.items()})
    abilities = step.posterior @ grid
    errors = (step.posterior @ grid.square() - abilities.square()).clamp(min=0).sqrt()
    return ItemFit(
        *(attempts.numpy(), observed, expected, mean_square - expected**2, band_ability),
        bands=(step.posterior @ bands).numpy(),
        abilities=abilities.numpy(),
        errors=errors.numpy(),
        scale=table.assign(standard_error=table["information"] ** -0.5),
    )
