"""Whether shared items tie all students to one scale."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uats_pipeline.errors import listed
from uats_pipeline.models.matrix import ResponseMatrix

# Items that hold up to this share of the responses are a fringe. More than that is a second test.
FRINGE_SHARE = 0.1
# With fewer answers across a divide, the difference between its sides is not known to a fifth of a standard deviation.
_LEAST_BRIDGE = 100
_THIN_BRIDGE_SHARE = 0.02
_SMOOTHING_STEPS = 30


def describe_unlinked(responses: ResponseMatrix) -> str | None:
    """A message if the students fall into groups that share no item."""
    sizes = np.sort(np.unique(_groups(responses)[0], return_counts=True)[1])[::-1]
    if len(sizes) == 1:
        return None
    return (
        f"The students form {len(sizes):,} groups that share no item (sizes {listed(sizes, most=5)}). "
        "Their scales are not linked by data, so do not compare abilities or difficulties across groups."
    )


def linked_items(responses: ResponseMatrix, anchors: np.ndarray | None = None) -> np.ndarray:
    """Which items are tied by answers to any of the `anchors`, or with none, to the group that has most answers."""
    group, counts = _groups(responses)[1], responses.item_outcomes.sum(1)
    kept = np.bincount(group, counts).argmax() if anchors is None else group[anchors & (counts > 0)]
    return np.isin(group, kept) & (counts > 0)


def barely_linked_items(responses: ResponseMatrix) -> np.ndarray:
    """The smaller side of a divide that only a few answers cross, such as one student's who sat both forms.

    Averaging over students and items in turn leaves only what differs between the sides of the sharpest divide.
    """
    met = sparse.csr_array(
        (np.ones(len(responses.item), np.float32), responses.item, responses.offsets), responses.shape
    )
    counts = responses.item_outcomes.sum(1)
    place = np.random.default_rng(0).standard_normal(len(counts), np.float32)
    for _ in range(_SMOOTHING_STEPS):
        place = (((met @ place) / responses.counts).astype(np.float32) @ met) / np.maximum(counts, 1)
        place -= np.average(place, weights=counts)
        place = (place / max(np.abs(place).max(), 1e-30)).astype(np.float32)
    side = min(place > 0, place <= 0, key=lambda items: counts[items].sum())
    inside = responses.count_per_student(side[responses.item])
    bridge, size = np.minimum(inside, responses.counts - inside).sum(), counts[side].sum()
    return side & (size > FRINGE_SHARE * counts.sum() and bridge < min(_LEAST_BRIDGE, _THIN_BRIDGE_SHARE * size))


def _groups(responses: ResponseMatrix) -> tuple[np.ndarray, np.ndarray]:
    """A label for each student, and one for each item that was answered."""
    students, items = responses.shape
    in_longest_record = np.zeros(items, dtype=bool)
    longest = int(responses.counts.argmax())
    start, end = responses.offsets[longest : longest + 2].tolist()
    in_longest_record[responses.item[start:end]] = True
    # Usually every student shares an item with the longest record, and there is nothing to search.
    if np.logical_or.reduceat(in_longest_record.take(responses.item), responses.offsets[:-1]).all():
        return np.zeros(students, dtype=int), np.zeros(items, dtype=int)
    offsets = np.concatenate([responses.offsets, np.full(items, responses.offsets[-1])])
    edges = (np.ones(len(responses.item)), responses.item + students, offsets)
    _, labels = connected_components(sparse.csr_array(edges, (students + items,) * 2), connection="weak")
    return labels[:students], labels[students:]
