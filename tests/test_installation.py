"""The package as users get it."""

import shutil
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import metadata, requires

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.helpers import CHECKOUT, options
from uats_pipeline import device_check


def call(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_in_an_empty_folder(tmp_path, origin):
    source, environment, empty = tmp_path / "source", tmp_path / "environment", tmp_path / "empty"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
        (target,) = source.glob("dist/*.whl")
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(target).namelist()} == {"uats_pipeline"}
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *command.split(), cwd=source)
        target = f"git+{source.as_uri()}"

    # It borrows this environment's libraries, which come after its own copy of the package on the path.
    venv.create(environment)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    python = environment / "bin/python"
    empty.mkdir()
    call(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target, cwd=empty)
    shutil.rmtree(source)
    assert str(packages) in call(python, "-c", "import uats_pipeline; print(uats_pipeline.__file__)", cwd=empty)
    quick = {"folds": 1, "models": "2pl", "selectors": "fisher", "mst.designs": "[]", "simulate.students": 300}
    until = "report" if origin == "wheel" else "responses"
    call(environment / "bin/uats", "run", "--until", until, *options(quick), cwd=empty)
    assert (empty / "output/demo/responses.parquet").exists()
    assert until == "responses" or "This data is simulated" in (empty / "output/demo/evaluation.html").read_text()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("uats_pipeline.device_check", ["dagster", "duckdb", "pydantic"]),
        ("uats_pipeline.cli", ["dagster", "pandas", "torch"]),
        ("uats_pipeline.commands.run", ["dagster", "torch"]),
        ("uats_pipeline.defs.launch, uats_pipeline.project.steps.log", ["torch"]),
        ("uats_pipeline.release.release", ["dagster", "duckdb", "pydantic", "matplotlib"]),
    ],
)
def test_heavy_libraries_load_only_where_needed(tmp_path, module, unwanted):
    loaded = call(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)", cwd=tmp_path).split()
    assert not set(unwanted) & set(loaded)


def test_no_python_or_redis_is_admitted_that_dagster_or_celery_refuses():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pythons = set(SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30)))
    assert (CHECKOUT / ".python-version").read_text().strip() in pythons
    assert set(SpecifierSet(metadata("dagster")["Requires-Python"]).filter(pythons)) == pythons

    def of_redis(lines):
        return [each.specifier for each in map(Requirement, lines) if each.name == "redis"]

    (pin,) = (line for line in (CHECKOUT / "constraints.txt").read_text().splitlines() if line.startswith("redis=="))
    pinned, (ours,) = pin.removeprefix("redis=="), of_redis(project["optional-dependencies"]["cluster"])
    admitted = set(ours.filter([pinned, *(f"{major}.{minor}" for major in range(20) for minor in range(10))]))
    assert pinned in admitted
    for theirs in of_redis([*requires("celery"), *requires("kombu")]):
        assert set(theirs.filter(admitted)) == admitted


def test_the_device_check_passes_cpu_against_cpu_and_fails_on_a_difference(monkeypatch, capsys):
    arguments = "--device cpu --students 200 --items 30 --responses-per-student 20 --models 2pl".split()
    assert device_check.main(arguments) == 0
    drift = iter(range(10**6))
    monkeypatch.setattr(device_check.Workload, "_simulate", lambda *_: device_check.np.array([next(drift)]))
    assert device_check.main(arguments) == 1
    assert "DIFFERS" in capsys.readouterr().out
