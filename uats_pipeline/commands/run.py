"""`uats run`: work out which datasets are meant, and materialize each."""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from uats_pipeline.commands.progress import following
from uats_pipeline.commands.terminal import complain, say, show_audit, show_results, shown_path
from uats_pipeline.defs.build import Stage
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.defs.launch import launch
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.ingest.locations import is_present
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.declaration import Declaration, declare, location_in
from uats_pipeline.project.folder import DEMO, Project
from uats_pipeline.project.resources import ResourceSettings
from uats_pipeline.project.store import Store
from uats_pipeline.project.stored_log import LOG_STEP, StoredLog


@dataclass(frozen=True)
class Request:
    targets: list[str]
    name: str | None
    items: str | None
    assignments: list[str]
    until: Stage
    resources: str


def run(project: Project, request: Request) -> bool:
    """True if every dataset completed. One that fails does not stop the others."""
    declared = project.dataset_names()
    wants_demo = (not request.targets and not declared) or (DEMO in request.targets and not Path(DEMO).exists())
    known = [*declared, *[DEMO] * wants_demo]
    files = [target for target in request.targets if target not in known]
    _check_files(files, request, known)
    declaration = declare(project, files, request.name, request.items, request.assignments) if files else None
    if "workspace.yaml" in project.create(with_demo=wants_demo):
        say(f"Created a project in {project.folder}")
    resources = project.resources(request.resources)

    names = [target for target in request.targets if target in known] if request.targets else project.dataset_names()
    datasets = [_declared(project, name, request, with_items=not files) for name in dict.fromkeys(names)]
    absences = {dataset.name: absence for dataset in datasets if (absence := dataset.describe_absence())}
    if absences and request.targets:
        raise UatsError(next(iter(absences.values())))
    plans = [(dataset, None) for dataset in datasets if dataset.name not in absences]

    with open_instance(project) as instance:
        outcomes = [
            _run_one(instance, project, resources, request.until, *plan)
            for plan in ([*plans, (declaration.dataset, declaration)] if declaration else plans)
        ]
    for absence in absences.values():
        say(f"\nSkipped. {absence}", style="dim")
    if not outcomes:
        raise UatsError("No declared dataset has its data. Add the data, or use: uats run FILE")
    return all(outcomes)


def _check_files(files: list[str], request: Request, known: list[str]) -> None:
    for file in files:
        if not is_present(file, Path.cwd()):
            hint = suggest(file, known) if known and not Path(file).suffix else "Check the path."
            raise UatsError(f"'{file}' is not a data file, a folder of them, or a declared dataset. {hint}")
    if request.items and not is_present(request.items, Path.cwd()):
        raise UatsError(f"There is no item table at {request.items}. Check the path.")
    if request.name and not files:
        raise UatsError("--name names a dataset made of files. To run a declared dataset, use: uats run NAME")
    if request.items and not files and len(request.targets) != 1:
        raise UatsError("--items belongs to one dataset. Give its files or its name.")


def _declared(project: Project, name: str, request: Request, *, with_items: bool) -> Dataset:
    values = project.dataset_values(name)
    if request.items and with_items:
        values["items"] = location_in(project, request.items)
    return project.dataset(name, request.assignments, values)


def _run_one(
    instance: dg.DagsterInstance,
    project: Project,
    resources: ResourceSettings,
    until: Stage,
    dataset: Dataset,
    declaration: Declaration | None,
) -> bool:
    store = Store(project.output_root(resources) / dataset.name)

    def on_done(step: str) -> None:
        if step != LOG_STEP:
            return
        if declaration:
            declaration.save()
            say(f"  Declared in {shown_path(declaration.path)}. Run it again with: uats run {dataset.name}")
        show_audit(StoredLog(store, dataset))

    say(dataset.name, style="bold")
    try:
        with following(on_done) as listener:
            launch(instance, dataset, resources, until, listener)
    except UatsError as error:
        complain(str(error))
        return False
    if until == "report":
        from uats_pipeline.project.stored_evaluation import REPORT_FILE, load_evaluation

        show_results(load_evaluation(store))
        say(f"  Report: {shown_path(store.folder / REPORT_FILE)}")
    say(f"  Tables: {shown_path(store.folder)}")
    return True
