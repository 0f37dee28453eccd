import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.blueprints import Checker
from tests.helpers import declare, run_steps, sit
from uats_pipeline import load_release
from uats_pipeline.release.shelf import Shelf

BLUEPRINT = {
    "content": [{"each": "genre", "min": 3}],
    "sets": {"by": "passage", "min": 2, "max": 2, "min_items": 4, "max_items": 4},
}


@pytest.mark.slow
def test_a_programme_goes_from_a_bank_alone_to_its_own_sittings_and_then_to_another_bank(tmp_path):
    rng, output = np.random.default_rng(0), tmp_path / "output/exam"
    items = pd.DataFrame(
        {"item_id": [f"r{n:02}" for n in range(48)], "a": rng.lognormal(-0.2, 0.2, 48), "b": rng.normal(size=48)}
    )
    items = items.assign(passage=np.arange(48) // 6, genre=["story", "report"] * 24)
    items.to_csv(tmp_path / "bank.csv", index=False)
    settings = {"bank": {"source": "bank.csv", "scaling": 1.702, "students": 200}, "models": None, "test_length": 8}
    settings |= {"constraints": BLUEPRINT, "mst": {"designs": "1x8"}}
    declare(tmp_path, source=[], **settings)
    run_steps(tmp_path)
    first = load_release(output)
    np.testing.assert_allclose(first.bank.parameters["discrimination"], 1.702 * items["a"], rtol=1e-5)
    assert "The log is simulated" in (output / "index.html").read_text() and run_steps(tmp_path) == []

    def sitting(ability):
        is_right = rng.random(48) < expit(1.702 * items["a"] * (ability - items["b"]))
        return sit(first.start(student=str(ability)), dict(zip(items["item_id"], is_right, strict=True))).responses

    sittings = [sitting(ability) for ability in rng.normal(0.5, 1, 300)]
    assert not any(Checker(items, BLUEPRINT).faults(each["item_id"].tolist()) for each in sittings)
    declare(tmp_path, pd.concat(sittings), **settings)
    run_steps(tmp_path)
    second = load_release(output)
    assert Shelf(output).current().startswith("0002") and second.item_ids == first.item_ids
    assert second.manifest["link"]["mean"] == pytest.approx(0.5, abs=0.15)
    assert abs(second.manifest["changes"]["scores"]["shift"]) < 0.01
    assert "simulated students, it tells" in (output / "index.html").read_text()

    items.assign(b=items["b"] + 0.6).to_csv(tmp_path / "bank.csv", index=False)
    run_steps(tmp_path)
    assert Shelf(output).current().startswith("0002") and "max_score_shift" in (output / "index.html").read_text()
