"""How well a replayed test tells the score, with no model as the judge.

On a complete form a student may be asked any item, and the target is their total. On a sparse log it is how far their
held-back answers lie above those items' means. One rising curve maps each length's abilities to the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.special import comb, ndtr
from torch import Tensor

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.scoring.omissions import is_fixed_form
from uats_pipeline.simulation.batches import Query
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.simulation.traces import Trace

_COMPLETE_SHARE = 0.9
# More held-back answers than this make a target little surer, and would let a few heavy users decide.
_MOST_WEIGHT = 20
_DEGREE = 4


def is_complete_form(responses: ResponseMatrix) -> bool:
    is_full = len(responses.item) >= _COMPLETE_SHARE * responses.shape[0] * responses.is_answered.sum()
    return bool(is_full and is_fixed_form(responses))


def score_split(
    responses: ResponseMatrix, is_complete: bool, seed: int, purpose: str = "evaluation"
) -> tuple[ResponseMatrix, np.ndarray | None]:
    """The first two arguments of a `Replay`. A student who omitted an item earns nothing if it is asked."""
    return (responses.with_omissions(), None) if is_complete else (responses, query_flags(responses, seed, purpose))


class Targets:
    """The item means are those of the bank's training students."""

    def __init__(self, bank: Bank, device: torch.device) -> None:
        means = bank.mean_shares
        self._worth, self._means = (
            torch.tensor(values, dtype=torch.float32, device=device)
            for values in (max_scores(bank.items), means.fillna(means.mean()).to_numpy())
        )

    def __call__(self, query: Query) -> tuple[Tensor, Tensor, Tensor]:
        """Each student's target as a share of the marks, its weight, and their marks on these answers."""
        worth = self._worth[query.items] * query.present
        excess = (worth * (query.credit - self._means[query.items])).sum(1) / worth.sum(1)
        return excess, query.present.sum(1).clamp(max=_MOST_WEIGHT).to(excess), (worth * query.credit).sum(1)


@dataclass(frozen=True)
class ScoredTests:
    """Tests of S students, who are these `rows` of the replay's matrix. Figures by length start at no questions."""

    rows: np.ndarray
    trace: Trace
    target: np.ndarray
    weight: np.ndarray
    total: np.ndarray

    @classmethod
    @torch.inference_mode()
    def of(cls, replays: list[Replay], test: AdaptiveTest, targets: Targets) -> "ScoredTests":
        batches = [batch for replay in replays for batch in replay.batches]
        trace = Trace.join([Trace.follow(test.run(batch.pool, batch.answer)) for batch in batches])
        known = (
            torch.cat(parts).double().cpu().numpy()
            for parts in zip(*(targets(each.query) for each in batches), strict=True)
        )
        return cls(np.concatenate([batch.students for batch in batches]), trace, *known)

    @cached_property
    def ability(self) -> np.ndarray:
        return np.pad(self.trace.ability, ((0, 0), (1, 0)))

    @cached_property
    def error(self) -> np.ndarray:
        return np.pad(self.trace.standard_error, ((0, 0), (1, 0)), constant_values=1)

    def running_total(self, per_question: np.ndarray | float) -> np.ndarray:
        return np.pad((self.trace.was_asked * per_question).cumsum(1), ((0, 0), (1, 0)))

    def squared_errors(self, curves_from: "ScoredTests") -> np.ndarray:
        """(S, lengths), with each length's curve fitted to `curves_from`."""
        basis, weight = _rising_basis(curves_from.ability), curves_from.weight / curves_from.weight.sum()
        centre, mean = np.tensordot(weight, basis, 1), weight @ curves_from.target
        root = np.sqrt(weight)
        columns = ((basis - centre) * root[:, None, None]).swapaxes(0, 1)
        # A slight ridge keeps the curve flat where all abilities are alike, as they are before any question.
        ridge, wanted = 1e-4 * np.eye(_DEGREE + 1), np.r_[(curves_from.target - mean) * root, np.zeros(_DEGREE + 1)]
        slopes = np.array([nnls(np.r_[each, ridge], wanted)[0] for each in columns])
        basis = basis if curves_from is self else _rising_basis(self.ability)
        return (mean + ((basis - centre) * slopes).sum(2) - self.target[:, None]) ** 2

    @torch.inference_mode()
    def pass_chances(self, pass_marks: list[PassMark], lengths: Sequence[int] | None = None) -> np.ndarray:
        """(pass marks, S, lengths), for pass marks that differ only in their shift and their widening."""
        first, trace, chances = pass_marks[0], self.trace, []
        items, credit, asked, ability, error = (
            torch.from_numpy(each).to(first.form.nodes.device)
            for each in (trace.items, trace.credit, trace.was_asked, self.ability, self.error)
        )
        shift, widening = ability.new_tensor([(each.shift, each.widening) for each in pass_marks]).T[..., None]
        for length in range(ability.shape[1]) if lengths is None else lengths:
            at_nodes = first.chances_at_nodes(first.form.rest(items[:, :length], credit[:, :length], asked[:, :length]))
            chances.append(
                (first.form.weights(ability[:, length] + shift, error[:, length] * widening) * at_nodes).sum(2)
            )
        return torch.stack(chances, dim=2).clamp(0, 1).cpu().numpy()


def _rising_basis(ability: np.ndarray) -> np.ndarray:
    """Curves that each rise with ability, so that any sum of them with no negative weight does: (..., curves)."""
    rank = ndtr(ability.astype(float))[..., None]
    counts = np.arange(_DEGREE, 0, -1)
    return np.concatenate(
        [ability[..., None], (comb(_DEGREE, counts) * rank**counts * (1 - rank) ** (_DEGREE - counts)).cumsum(-1)], -1
    )
