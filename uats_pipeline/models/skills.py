"""Which items use which skills, as numbers."""

import numpy as np
import pandas as pd
from scipy import sparse


def skill_matrix(skills: pd.Series) -> sparse.csr_array:
    """The Q-matrix, items x skills, with the skills in the order of their names."""
    pairs = skills.reset_index(drop=True).explode().dropna()
    code, names = pd.factorize(pairs, sort=True)
    return sparse.csr_array((np.ones(len(code), np.float32), (pairs.index, code)), (len(skills), len(names)))


def rarest_skills(q_matrix: sparse.csr_array, responses: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes of each item's most specific skills, (items, most), and each code's share of the `responses`.

    Codes start at 1. The code 0 fills the places that an item does not use.
    """
    item, skill = q_matrix.nonzero()
    shares = np.concatenate([[0.0], responses @ q_matrix / responses.sum()])
    order = np.lexsort((skill, shares[skill + 1], item))
    item, skill = item[order], skill[order]
    rank = np.arange(len(item)) - np.searchsorted(item, item)
    kept = rank < most
    table = np.zeros((q_matrix.shape[0], most), dtype=np.int64)
    table[item[kept], rank[kept]] = skill[kept] + 1
    return table, shares
