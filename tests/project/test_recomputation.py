import re
import shutil

import pandas as pd
import pytest

from tests.helpers import CHECKOUT, declare, run_steps, stored_bytes, uats
from uats_pipeline import load_release, simulate_log

BASE = {"selectors": ["fisher", "uats"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    declare(folder, simulate_log(students=300, items=40, skills=2, responses_per_student=30), **BASE)
    run_steps(folder)
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


@pytest.mark.parametrize(
    ("change", "untouched"),
    [
        (
            {"selectors": ["fisher", "uats", "random"]},
            r"^(2pl|mst).*(bank|_training|/fisher|/uats|panels|replays)$|/mastery$",
        ),
        ({"uats": {"max_epochs": 1, "shortlist": 4}}, r"(?<!release)/bank|^mst|/fisher$|/mastery$"),
        ({"mastery": {"cut": 0.6}, "pretest_items": 1}, r"(?<!release)/bank|^mst|^2pl"),
        ({"constraints": {"top_k": 3}}, r"(?<!release)/bank|review|/mastery$"),
        ({"mst": {"routing": "number_correct"}, "testlets": {"max_epochs": 0}}, r"^2pl|^stopping/"),
        ({"stopping": {"rule": "standard_error"}}, r"^2pl|^mst|^folds|/mastery$"),
        ({"seed": 1}, r"^responses|^2pl/bank|review"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
@pytest.mark.slow
def test_a_change_recomputes_just_what_depends_on_it_and_equals_a_fresh_run(project, tmp_path, change, untouched):
    """The fresh run starts from the same earlier release, and so must make the same new one."""
    declare(project, **BASE | change)
    fresh = shutil.copytree(project, tmp_path / "fresh", ignore=shutil.ignore_patterns("output"))
    shutil.copytree(project / "output/exam/releases", fresh / "output/exam/releases")
    computed = run_steps(project)
    assert not [step for step in computed if re.search(untouched, step)]
    run_steps(fresh)
    assert len(list(project.glob("output/exam/releases/0*"))) == 2
    assert stored_bytes(project / "output") == stored_bytes(fresh / "output")


def test_a_deleted_file_is_made_again_and_nothing_else(project):
    assert run_steps(project) == []
    (project / "output/exam/2pl/fold_0/bank/weights.safetensors").unlink()
    assert run_steps(project) == ["2pl/fold_0/bank"]


@pytest.mark.slow
def test_a_selector_from_another_package_runs_and_is_recomputed_when_it_changes(project, tmp_path, monkeypatch):
    """The package is the example in the docs, laid out as pip would install it."""
    page = (CHECKOUT / "docs/own-selector.md").read_text()
    (source,), (entry,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL), re.findall(r'(\w+) = "(\w+:\w+)"', page)
    (tmp_path / "my_selectors-1.dist-info").mkdir()
    (tmp_path / "my_selectors-1.dist-info/METADATA").write_text("Name: my-selectors\nVersion: 1\n")
    (tmp_path / "my_selectors-1.dist-info/entry_points.txt").write_text(
        "[uats_pipeline.selectors]\n{} = {}".format(*entry)
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    declare(project, selectors=["fisher", "uats", entry[0]])
    stamp, times = project / f"output/exam/.stamps/2pl/fold_0/{entry[0]}.json", []
    for text in (source, source + "# changed\n"):
        (tmp_path / "my_selectors.py").write_text(text)
        result = uats("run", "exam", "--until", "report", cwd=project)
        assert result.returncode == 0, result.stderr
        times.append(stamp.stat().st_mtime_ns)
    assert times[0] != times[1]
    assert (
        pd.read_parquet(project / "output/exam/metrics.parquet").query(f"selector == '{entry[0]}'")["auc"].max() > 0.7
    )


@pytest.mark.slow
def test_the_paper_preset_adds_every_table_even_for_a_log_with_no_skills_or_room(project):
    assert load_release(project / "output/exam").tests == ["cat", "testlets", "mst", "1-3-3"]
    declare(project, **BASE, preset="paper", goal="score", bobcat={"max_epochs": 1}, ncat={"max_epochs": 1})
    assert not [
        step
        for step in run_steps(project)
        if re.search(r"^2pl/fold_0/(bank|fisher|uats|uats_training)$|^release/(bank|panels)", step)
    ]
    metrics = pd.read_parquet(project / "output/exam/metrics.parquet")
    assert metrics.groupby("model")["selector"].nunique().to_dict() == {"2pl": 8, "neuralcdm": 7}
    page = (project / "output/exam/evaluation.html").read_text()
    for words in (
        "Table 2",
        "Figure 4a",
        "Figure 4b",
        "Figure 4c",
        "Theorem 4.4",
        "UATS's rank",
        "not defined",
        "NeuralCDM has one",
        "10 modules of 5 items",
    ):
        assert words in page
    assert not re.search(r">[^<]*\bnan\b", page)
