"""The next release's items: fitted anew for a first release, and afterwards carried forward on one scale."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.base.checks import Check
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.models.anchoring.fit import SETTLED, fit_anchored, merged_items
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.linkage import FRINGE_SHARE, barely_linked_items, linked_items
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.release import inventory as why
from uats_pipeline.release.inventory import Inventory
from uats_pipeline.release.retraining.diagnosis import LINK_CHECK, check_answers
from uats_pipeline.release.retraining.linking import LEAST_COMMON, link
from uats_pipeline.release.retraining.review import review_items


@dataclass(frozen=True)
class Evidence:
    """What the log gives a release.

    Attributes:
        students: The answers to fit, which leave out the holdout and the excluded items.
        is_used: Flags those that an earlier release was fitted to. None if that is not known.
        items: The log's whole item table.
        seconds: By `item_id`: the mean response time.
    """

    students: ResponseMatrix
    is_used: np.ndarray | None
    items: pd.DataFrame
    seconds: pd.Series
    groups: pd.Series
    excluded: list[str]


@dataclass(frozen=True)
class Succession:
    """How an inventory follows from the current release's.

    Attributes:
        mean, sd: Of the new students' ability on that release's scale. None if there are no new students.
        drift: One row per item that was tested, with whether it `drifted`.
        check: Whether the new answers belong on that scale.
    """

    inventory: Inventory
    mean: float | None
    sd: float | None
    drift: pd.DataFrame
    check: Check

    @property
    def is_another_test(self) -> bool:
        """If so, a user who promotes it all the same needs a bank that is fitted to these answers alone."""
        return not self.check.passed and self.drift["drifted"].mean() > 0.5

    def record(self) -> dict[str, Any]:
        drifted = self.drift["item_id"][self.drift["drifted"]].tolist()
        return {"mean": self.mean, "sd": self.sd, "drifted": drifted, "check": asdict(self.check)}


def fit_anew(
    evidence: Evidence,
    fit: Callable[[ResponseMatrix], Bank],
    miskeyed: pd.Series,
    *,
    are_groups_equivalent: bool,
) -> Inventory:
    """Every item is live that was answered, is on the one scale and is not among the `miskeyed`."""
    students = evidence.students
    ids, is_answered = students.item_table["item_id"], students.is_answered
    is_linked = is_answered if are_groups_equivalent else _one_scale(students)
    linked = students.of_items(is_linked)
    is_faulty = linked.item_table["item_id"].isin(miskeyed).to_numpy()
    reasons = pd.Series(np.select([is_linked, is_answered], ["", why.UNLINKED], why.UNANSWERED), ids)
    reasons[linked.item_table["item_id"][is_faulty]] = why.MISKEYED
    return _inventory(evidence.items, reasons, evidence.seconds, fit(linked.of_items(~is_faulty)), evidence.excluded)


def _one_scale(students: ResponseMatrix) -> np.ndarray:
    """The items of the one group that shared answers tie together."""
    is_linked, counts = linked_items(students), students.item_outcomes.sum(1)
    apart = ~is_linked & (counts > 0)
    if counts[apart].sum() <= FRINGE_SHARE * counts.sum():
        apart[:] = False
        apart[is_linked] = barely_linked_items(students.of_items(is_linked))
    if apart.any():
        raise UatsError(
            f"No release was made, because the data does not link all items on one scale. {apart.sum():,} items "
            f"({listed(students.item_table['item_id'][apart], 3)}), with {counts[apart].sum() / counts.sum():.0%} of "
            "the answers, share too few students with the rest. Add students or items that are common to both, or run "
            "the forms as separate datasets. If the forms were dealt at random, set equivalent_groups: true."
        )
    return is_linked


def shares_items(evidence: Evidence, earlier: Inventory) -> bool:
    students, live = evidence.students, replace(earlier, excluded=evidence.excluded).with_reason("")
    return students.item_table["item_id"][students.is_answered].isin(live).sum() >= min(LEAST_COMMON, len(live))


def link_anew(fresh: Inventory, evidence: Evidence, earlier: Inventory, enough: int | None) -> Succession:
    """For a bank that could not be carried forward. If it cannot be linked either, it keeps a scale of its own."""
    linked, was_live = link(fresh.bank, earlier.live), earlier.with_reason("")
    if not linked.check.passed:
        return Succession(fresh, linked.mean, linked.sd, linked.items, linked.check)
    reasons = fresh.reasons.copy()
    reasons.update(review_items(linked.bank, was_live, evidence.students, evidence.groups, enough))
    lost = pd.Index(was_live).difference(reasons.index[reasons != why.UNANSWERED])
    reasons = pd.Series(why.ABSENT, lost).combine_first(reasons).combine_first(earlier.reasons)
    items, seconds = merged_items(evidence.items, earlier.items), evidence.seconds.combine_first(earlier.seconds)
    inventory, check = _inventory(items, reasons, seconds, linked.bank, evidence.excluded), linked.check
    if absent := lost.intersection(inventory.with_reason(why.ABSENT)).tolist():
        message = f"The bank had to be fitted anew, and the log has no answers to the live items {listed(absent)}."
        check = Check(LINK_CHECK, False, f"{message} Add the earlier logs to the source.")
    return Succession(inventory, linked.mean, linked.sd, linked.items, check)


def carry_forward(evidence: Evidence, earlier: Inventory, options: FitOptions, enough: int | None) -> Succession:
    """Items with no new answers stay as they are. One that failed review is judged again if it has any."""
    earlier = replace(earlier, excluded=evidence.excluded)
    bank, failed = earlier.bank, earlier.with_reason(*why.FAILED_REVIEW)
    items, seconds = merged_items(evidence.items, earlier.items), earlier.seconds.combine_first(evidence.seconds)
    students, is_used = _new_students(evidence, failed)
    ids, was_live = students.item_table["item_id"], earlier.with_reason("")
    reasons = earlier.reasons
    mean = sd = None
    drift = pd.DataFrame({"item_id": pd.Series(dtype=str), "drifted": pd.Series(dtype=bool)})
    check = Check(LINK_CHECK, True, "It keeps the scale and the item parameters of the release before it.")

    is_answered = students.is_answered
    is_linked = linked_items(students, ids.isin(was_live).to_numpy()) if len(students.item) else is_answered
    unlinked = pd.Index(ids[is_answered & ~is_linked]).difference(failed)
    reasons = pd.Series(why.UNLINKED, unlinked).combine_first(reasons)
    if is_linked.any():
        students, is_used = students.of_items(is_linked), is_used[is_linked[students.item]]
        bank = _without_outgrown(bank, earlier.with_reason(why.TOO_FEW), students)
        is_thin = (bank.evidence < SETTLED) & (evidence.is_used is not None)
        updated = is_thin | bank.parameters["item_id"].isin(earlier.with_reason(why.TOO_FEW)).to_numpy()
        bank = fit_anchored(students, bank, options, updated=updated, is_used=is_used)
        if bank.cohort and len(bank.cohort.drift):
            mean, sd, drift = bank.cohort.mean, bank.cohort.sd, bank.cohort.drift
            check = check_answers(students, bank, earlier, _rekeyed(evidence.items, earlier.items), options.device)

    # An excluded item keeps its standing for when it returns.
    standing = replace(earlier, excluded=()).with_reason("")
    verdicts = review_items(bank, standing, students, evidence.groups, enough)
    reasons = verdicts[~(verdicts.index.isin(failed) & (verdicts == why.TOO_FEW))].combine_first(reasons)
    return Succession(_inventory(items, reasons, seconds, bank, evidence.excluded), mean, sd, drift, check)


def start_from(given: Inventory, evidence: Evidence, options: FitOptions, enough: int | None) -> Succession:
    """A bank that was estimated elsewhere is the anchor, and all the log's answers are new to it."""
    succession = carry_forward(replace(evidence, is_used=None), given, options, enough)
    if succession.mean is not None:
        return succession
    return replace(succession, check=Check(LINK_CHECK, True, "It has the item parameters of the given bank."))


def _new_students(evidence: Evidence, failed: list[str]) -> tuple[ResponseMatrix, np.ndarray]:
    """Those with any answer that no release has used, and which of their answers were used."""
    students = evidence.students
    is_used = np.zeros(len(students.item), dtype=bool) if evidence.is_used is None else evidence.is_used
    # A failed item that has been marked anew makes no cohort. With nothing else new, it is judged on everyone.
    is_new = (
        students.count_per_student(~is_used & ~students.item_table["item_id"].isin(failed).to_numpy()[students.item])
        > 0
    )
    if not is_new.any() and not is_used.all():
        is_new[:] = True
    return students.of_rows(is_new), is_used[is_new[students.student]]


def _without_outgrown(bank: Bank, waiting: list[str], students: ResponseMatrix) -> Bank:
    """An item in pretest starts again when there are enough answers to tell more of its marks apart."""
    if not waiting or not (found := Categories.of(students)):
        return bank
    ids, known = bank.parameters["item_id"], Categories.of_weights(bank.weights)
    steps = pd.Series(found.steps.numpy(), students.item_table["item_id"]).reindex(ids, fill_value=1).to_numpy()
    return bank.of_rows(np.flatnonzero(~ids.isin(waiting) | (steps <= (known.steps.numpy() if known else 1))))


def _rekeyed(items: pd.DataFrame, earlier: pd.DataFrame) -> list[str]:
    if "key" not in items or "key" not in earlier:
        return []
    both = items[["item_id", "key"]].merge(earlier[["item_id", "key"]], on="item_id").dropna().astype(str)
    return both["item_id"][both["key_x"].str.casefold() != both["key_y"].str.casefold()].tolist()


def _inventory(
    items: pd.DataFrame, reasons: pd.Series, seconds: pd.Series, bank: Bank, excluded: list[str]
) -> Inventory:
    ids = pd.Index(items["item_id"])
    reasons = reasons.reindex(ids, fill_value=why.UNANSWERED).astype(str)
    bank = bank.of_rows(np.flatnonzero(~reasons[bank.parameters["item_id"]].isin(why.FAILED_REVIEW)))
    rows = items.iloc[ids.get_indexer(bank.parameters["item_id"])].reset_index(drop=True)
    bank = replace(bank, items=rows, parameters=bank.parameters.assign(skills=rows["skills"]), unedited=None)
    return Inventory(items, reasons, seconds.reindex(ids), bank, excluded)
