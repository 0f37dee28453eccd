import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import CHECKOUT, free_port
from uats_pipeline.base.settings import setting_keys
from uats_pipeline.project.folder import Project
from uats_pipeline.project.settings.resources import ResourceSettings


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    shutil.copytree(CHECKOUT / "tests/fixtures/release_format_1", tmp_path / "output/exam")
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["np"].corrcoef(names["run"].estimates, names["abilities"])[0, 1] > 0.85
    assert names["sitting"].finished


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            "tutorial.md",
            r"(?s)q07 looks miskeyed.*asks 12 of 39 live items.*\nSCORE: ([6-9]\d\d\.\d+)\n.*\nSCORE: \1\n",
        ),
        ("guides/pass-or-fail.md", r"(?s)agrees with the full form's for.*True 0.9"),
        ("guides/existing-bank.md", r"(?s)The log is simulated.*forms.csv, raw_scores.csv"),
        ("guides/second-year.md", r"(?s)of 30 live items.*Release 0002.*of 3[12] live items.*is now 0001"),
        ("guides/mastery.md", r"practice.mastery.csv"),
    ],
    ids=["tutorial", "pass", "bank", "year", "mastery"],
)
def test_the_commands_of_the_tutorial_and_the_guides_run(tmp_path, page, expected):
    script, programs = ["set -e", "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"], []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL):
        if language == "python":
            # A later block may use what an earlier one made, without writing its files again.
            earlier = [line for each in programs for line in each.splitlines() if not re.search(r"to_csv|mkdir", line)]
            programs.append(code)
            code = "\n".join(["python - <<'PYTHON'", *earlier, code, "PYTHON"])
        script.append(code)
    if page == "tutorial.md":
        script.append(f"node --input-type=module <<'NODE'\n{blocks('serving.md', 'js')[0]}\nNODE")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", "\n".join(script).replace("8000", str(free_port()))]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(expected, result.stdout), result.stdout


def test_every_link_leads_to_a_page_and_a_heading():
    for page in (CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *(CHECKOUT / "docs").rglob("*.md")):
        for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([\w./-]*)#?([\w-]*)[)"]', page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page,
                anchor,
            )


def test_the_example_dataset_loads_and_every_setting_is_documented(write, tmp_path):
    write("assets/spring.yaml", blocks("settings.md", "yaml")[0])
    settings = Project(tmp_path).dataset("spring").settings
    manual = "".join(page.read_text() for page in (CHECKOUT / "docs").glob("*.md"))
    keys = [*setting_keys(type(settings)), *setting_keys(ResourceSettings)]
    keys = [
        key
        for key in keys
        if not key.startswith(("simulate.", "constraints.content.", "constraints.sets.", "mst.module_content."))
    ]
    assert [key for key in keys if not re.search(rf"`{key}\b", manual)] == []
