"""What a step declares is all that it can read, and its version follows its code."""

import copy
import json
import shutil
import subprocess
import sys
from functools import reduce

import pytest

from tests.helpers import CHECKOUT, declare
from uats_pipeline.base.settings import setting_keys
from uats_pipeline.exchange.settings import BankSource
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan, stages
from uats_pipeline.project.settings.dataset import OPERATIONAL_KEYS, Dataset, DatasetSettings
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.steps.folds import folds
from uats_pipeline.project.steps.metrics import metrics
from uats_pipeline.project.store.results import step_version
from uats_pipeline.project.work import Work


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "paper", "folds": 2},
        {"models": "mirt", "selectors": "fisher", "mst": {"designs": []}},
        {"models": ["3pl", "neuralcdm"], "selectors": ["ncat", "maat"], "mst": {"designs": ["1-2", "1-3-3"]}},
    ],
)
def test_the_graph_runs_every_step_after_all_that_it_reads(settings):
    settings, finished_by = DatasetSettings.parse({"source": "a"} | settings), {}
    for stage in stages():
        finished = set().union(*(finished_by[earlier] for earlier in stage.after))
        for wave in stage.waves:
            steps = [step for kind in wave for step in kind.steps(settings)]
            assert {each for step in steps for each in step.inputs(settings)} <= finished
            finished |= set(steps)
        finished_by[stage] = finished
    assert len(set(plan(settings))) == len(plan(settings))


def test_a_step_cannot_read_a_setting_or_an_input_that_it_does_not_declare(tmp_path):
    declare(tmp_path)
    work = Work(Project(tmp_path).results(Project(tmp_path).dataset("exam"), ResourceSettings()), folds())
    assert (work.settings.folds, work.settings.stopping.min_questions) == (1, 1)
    assert "uats" not in work.public_settings()
    for read in (lambda: work.settings.uats, lambda: work.settings.stopping.rule, lambda: work[metrics()]):
        with pytest.raises(LookupError, match="does not declare"):
            read()


def test_every_setting_changes_the_version_of_just_the_steps_that_can_read_it(tmp_path):
    sections = {"simulate": {}, "scale": {"mean": 0, "sd": 1}, "length_target": {}, "pass_mark": 5}
    base = DatasetSettings.parse({"selectors": ["uats", "bobcat", "ncat"], "folds": 1} | sections)
    object.__setattr__(base, "bank", BankSource("bank.csv"))
    steps = plan(base)
    before = [step_version(step, Dataset("exam", base, tmp_path), 1) for step in steps]
    keys = [key for key in setting_keys(DatasetSettings) if key.count(".") < 2]
    other = {"source": ["a"], "items": "a", "folds": 2, "preset": "paper", "models": ["1pl"], "selectors": ["uats"]}
    other |= {"bank.scaling": 1.7, "bank.students": 200}
    derived = {
        "models": ["panel_model"],
        "preset": ["designs"],
        "mst.designs": ["designs", "mst.design_names", "mst.multistage_names"],
    }
    derived["mst.module_content"] = ["mst.module_constraints"]
    leaves = [key for key in keys if not any(each.startswith(f"{key}.") for each in keys)]
    assert len(leaves) > 100
    for key in leaves:
        settings, (*section, name) = copy.deepcopy(base), key.split(".")
        object.__setattr__(reduce(getattr, section, settings), name, other.get(key, "1-2"))
        dataset, names = Dataset("exam", settings, tmp_path), {key, *section, *derived.get(key, [])}
        changed = [step for step, old in zip(steps, before, strict=True) if step_version(step, dataset, 1) != old]
        readers = [step for step in steps if names & {*step.keys(base)} or step.keys(base) != step.keys(settings)]
        assert changed == readers, key
        assert bool(changed) == (key not in OPERATIONAL_KEYS), key


_VERSIONS_AFTER_EDITS = """
import json, sys
from pathlib import Path
from uats_pipeline.project.plan import plan
from uats_pipeline.project.settings.dataset import Dataset, DatasetSettings
from uats_pipeline.project.store import code_version
from uats_pipeline.project.store.results import step_version

dataset = Dataset("exam", DatasetSettings.parse({"source": "a", "folds": 1}), Path())

def versions():
    for cached in vars(code_version).values():
        getattr(cached, "cache_clear", lambda: None)()
    return {step.name: step_version(step, dataset, 1) for step in plan(dataset.settings)}

before, found = versions(), []
for file, old, new in json.loads(sys.argv[1]):
    path = Path("uats_pipeline", file)
    text = path.read_text()
    assert old in text, file
    path.write_text(text.replace(old, new))
    found.append([name for name, version in versions().items() if version != before[name]])
    path.write_text(text)
print(json.dumps(found))
"""


def run_in_copy(folder, *arguments):
    result = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(CHECKOUT / "uats_pipeline", tmp_path / "uats_pipeline")


@pytest.mark.slow
def test_an_edit_changes_the_version_of_the_steps_that_use_the_code(package):
    edits = [
        ("stopping/streak.py", "\nclass ", "\n# A comment.\nclass "),
        ("stopping/streak.py", '"""Stop after', '"""End after'),
        ("project/steps/log.py", '"statistics.json"', '"counts.json"'),
        ("ingest/formats/delimited.py", "return ", "return None or "),
        ("reports/stopping/templates/stopping_rules.html", "<table", "<br><table"),
        ("stopping/streak.py", "return ", "return None or "),
        ("models/mirt/estimation.py", "return ", "return None or "),
    ]
    printed = run_in_copy(package.parent, "-c", _VERSIONS_AFTER_EDITS, json.dumps(edits))
    comment, docstring, log, reader, template, rule, model = map(set, json.loads(printed))
    assert comment == docstring == set()
    assert log == reader == {"responses"}
    assert template == {"stopping_report", "bank_report", "release_report"}
    assert {"stopping/mastery", "stopping/rules", "release/cat_training"} <= rule
    assert not [name for name in rule if name.startswith(("2pl", "mirt", "mst", "responses", "folds"))]
    assert {"mirt/bank", "mirt/fold_0/bank", "release/bank"} <= model
    assert "stopping/simulated" not in model


@pytest.mark.slow
def test_a_new_model_with_an_option_is_one_module_and_one_registry_line(package, small_log, tmp_path):
    (package / "models/either.py").write_text(
        "from uats_pipeline.models.logistic.family import LogisticFamily\n"
        "class Either(LogisticFamily):\n"
        "    def fit(self, responses, options):\n"
        "        return LogisticFamily(options.structure['shared']).fit(responses, options)\n"
        "EITHER = Either(structure={'shared': False})\n"
    )
    line = '"either": ModelEntry("uats_pipeline.models.either:EITHER", {"shared": Option(bool, [False, True])}),'
    registry = package / "models/registry.py"
    registry.write_text(registry.read_text().replace("MODEL_ENTRIES = {", f"MODEL_ENTRIES = {{{line}"))
    declare(tmp_path, small_log, models="either", selectors="fisher", either={"shared": True}, mst={"designs": []})
    run_in_copy(tmp_path, "-m", "uats_pipeline", "run", "exam")
    (record,) = tmp_path.glob("output/exam/releases/0*/calibration.json")
    assert json.loads(record.read_text())["structure"] == {"shared": True}
