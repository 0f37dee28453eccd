"""Whether shared items tie all students to one scale."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uats_pipeline.errors import listed
from uats_pipeline.models.matrix import ResponseMatrix


def describe_unlinked(responses: ResponseMatrix) -> str | None:
    """A message if the students fall into groups that share no item."""
    students, items = responses.shape
    in_longest_record = np.zeros(items, dtype=bool)
    in_longest_record[responses.item[slice(*responses.offsets[responses.counts.argmax() :][:2])]] = True
    # Usually every student shares an item with the longest record, and there is nothing to search.
    if np.logical_or.reduceat(in_longest_record.take(responses.item), responses.offsets[:-1]).all():
        return None
    offsets = np.concatenate([responses.offsets, np.full(items, responses.offsets[-1])])
    edges = (np.ones(len(responses.item)), responses.item + students, offsets)
    _, labels = connected_components(sparse.csr_array(edges, (students + items,) * 2), connection="weak")
    sizes = np.sort(np.unique(labels[:students], return_counts=True)[1])[::-1]
    if len(sizes) == 1:
        return None
    return (
        f"The students form {len(sizes):,} groups that share no item (sizes {listed(sizes, most=5)}). "
        "Their scales are not linked by data, so do not compare abilities or difficulties across groups."
    )
