"""Each skill's BAMA prior, fitted to training students, and the paper's two."""

import numpy as np
import pandas as pd
import torch
from scipy.special import betaln, gammaln

from uats_pipeline.stopping.bama import MasteryBelief, Measure
from uats_pipeline.stopping.belief import Belief
from uats_pipeline.stopping.sequences import Sequences

# The paper gives only their means, 0.7 and 0.3.
PAPER_PRIORS = {"optimistic": Belief(3, 1, 2, 10 / 7, 20), "pessimistic": Belief(1, 2, 2, 20 / 9, 20)}
ANY_SKILL = ""
_LEAST_SEQUENCES = 20
_STRENGTHS = np.geomspace(0.5, 200, 36)
_TAU_QUANTILE = 0.95
# A few students may be alike by chance, so a prior counts for at most one answer for each this many sequences.
_SEQUENCES_PER_ANSWER = 5


def fit_priors(training: Sequences, tau_s: float | None) -> pd.DataFrame:
    """One row per skill: `alpha`, `beta`, `n`, `gamma` and `tau`, which is NaN in a log with no times.

    The row `ANY_SKILL` is fitted to all the sequences, and serves the skills that have fewer than 20.
    """
    code, skills = pd.factorize(training.skill, sort=True)
    table = _fit(training, np.zeros_like(code), tau_s).assign(skill=ANY_SKILL)
    by_skill = _fit(training, code, tau_s).assign(skill=skills) if len(skills) > 1 else table.assign(skill=skills)
    by_skill = by_skill[by_skill["sequences"] >= _LEAST_SEQUENCES]
    is_untimed = by_skill["timed"] < _LEAST_SEQUENCES
    by_skill.loc[is_untimed, ["n", "gamma", "tau"]] = table.loc[0, ["n", "gamma", "tau"]].to_numpy(float)
    columns = ["skill", "sequences", "alpha", "beta", "n", "gamma", "tau"]
    return pd.concat([table, by_skill], ignore_index=True)[columns]


def prior_beliefs(priors: pd.DataFrame, skills: np.ndarray, measure: Measure, names: tuple[str, ...]) -> MasteryBelief:
    """(sequences, names). A name is `fitted` or one of the paper's, whose speed is rescaled to each skill's tau."""
    rows = priors.iloc[pd.Index(priors["skill"]).get_indexer(skills).clip(min=0)]
    tau, columns = rows["tau"].to_numpy(), []
    for name in names:
        paper = PAPER_PRIORS.get(name)
        own = (paper.alpha, paper.beta, paper.n, paper.gamma * np.nan_to_num(tau, nan=20) / 20) if paper else None
        columns.append(np.broadcast_arrays(*own) if own else rows[["alpha", "beta", "n", "gamma"]].to_numpy().T)
    alpha, beta, n, gamma = torch.tensor(np.stack(columns, axis=-1), dtype=torch.float64)
    return MasteryBelief(
        alpha, beta, n, gamma, None if priors["tau"].isna().all() else torch.tensor(tau)[:, None], measure
    )


def _fit(training: Sequences, group: np.ndarray, tau_s: float | None) -> pd.DataFrame:
    """The marginal likelihood is maximised over a grid of prior strengths, each with its own estimate of the mean."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values)

    right, count, is_timed = training.right, training.length, np.isfinite(training.seconds)
    times = pd.Series(training.seconds[is_timed]).groupby(group[is_timed.nonzero()[0]])
    tau = times.quantile(_TAU_QUANTILE).reindex(range(group.max() + 1)).to_numpy()
    tau = tau if tau_s is None else np.where(np.isnan(tau), np.nan, tau_s)
    finished = (training.seconds < tau[group, None]).sum(1)
    waited = np.nansum(np.minimum(training.seconds, tau[group, None]), axis=1)
    accuracies, speeds, strongest = [], [], np.maximum(np.bincount(group) / _SEQUENCES_PER_ANSWER, 2)
    for strength in _STRENGTHS:
        mean = (total(right / (count + strength)) + 0.5 / (1 + strength)) / (
            total(count / (count + strength)) + 1 / (1 + strength)
        )
        alpha, beta = strength * mean, strength * (1 - mean)
        fit = total(betaln(alpha[group] + right, beta[group] + count - right) - betaln(alpha, beta)[group])
        accuracies.append((np.where(strength <= strongest, fit, -np.inf), alpha, beta))
        gamma = strength * (total(waited) + 1e-9) / (total(finished) + 1e-9)
        for _ in range(4):
            shrunk = gamma[group] + waited
            gamma = strength * (total(waited / shrunk) + 1e-9) / (total(finished / shrunk) + 1e-9)
        fit = total(
            gammaln(strength + np.arange(finished.max() + 1))[finished]
            - gammaln(strength)
            + strength * np.log(gamma)[group]
            - (strength + finished) * np.log(gamma[group] + waited)
        )
        speeds.append((fit, np.full_like(gamma, strength), gamma))
    (alpha, beta), (n, gamma) = (_likeliest(np.array(tried)) for tried in (accuracies, speeds))
    sizes = {"sequences": np.bincount(group), "timed": total(is_timed.any(1))}
    return pd.DataFrame({"alpha": alpha, "beta": beta, "n": n, "gamma": gamma, "tau": tau} | sizes)


def _likeliest(tried: np.ndarray) -> np.ndarray:
    return np.take_along_axis(tried[:, 1:], tried[:, :1].argmax(0)[None], axis=0)[0]
