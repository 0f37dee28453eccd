import pandas as pd
import pytest

from uats_pipeline import UatsError
from uats_pipeline.project.store import Store


def test_a_save_that_fails_midway_leaves_the_earlier_one_whole(tmp_path):
    store = Store(tmp_path)
    store.save("step", "old", {"a.parquet": pd.DataFrame({"x": [1]}), "b.json": {"y": 1}})
    with pytest.raises(TypeError):
        store.save("step", "new", {"a.parquet": pd.DataFrame({"x": [2]}), "b.json": {"y": object()}})
    assert store.require("step", "old")
    assert store.table("a.parquet")["x"].tolist() == [1]
    assert sorted(path.name for path in tmp_path.iterdir()) == [".stamps", "a.parquet", "b.json"]
    with pytest.raises(UatsError, match="other data or settings"):
        store.require("step", "new")
