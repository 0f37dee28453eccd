"""The groups of students that are large enough to report on."""

import pandas as pd

# A smaller group's figures would be noise, and could point at individuals.
LEAST_STUDENTS = 20
MOST_GROUPS = 12
LEAST_FOR_MODEL = 100
"""With fewer students, a review gives classical figures, and few that rest on the response model."""


def reportable_groups(responses: pd.DataFrame) -> pd.Series:
    """Each student's group, by id, as a categorical from the largest group down. Other students are left out."""
    pairs = responses[["student_id", "group"]].dropna().drop_duplicates()
    groups = pairs.drop_duplicates("student_id", keep=False).set_index("student_id")["group"]
    sizes = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    names = sizes.index[sizes >= LEAST_STUDENTS][:MOST_GROUPS]
    return groups[groups.isin(names)].astype(pd.CategoricalDtype(names))
