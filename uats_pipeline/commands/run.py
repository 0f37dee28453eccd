"""`uats run`: work out which datasets are meant, and materialize each."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from uats_pipeline.commands.terminal import complain, say, show_audit, show_outcome, shown_path
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.ingest.sources.locations import is_present
from uats_pipeline.project.folder import DEMO, Project
from uats_pipeline.project.settings.dataset import Dataset
from uats_pipeline.project.settings.declaration import Declaration, declare, location_in
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.step import Step, Until
from uats_pipeline.project.store.finished import outdated_steps
from uats_pipeline.project.store.names import LOG


@dataclass(frozen=True)
class Request:
    targets: list[str]
    name: str | None
    items: str | None
    assignments: list[str]
    until: Until
    resources: str
    bank: str | None = None


def run(project: Project, request: Request) -> bool:
    """True if every dataset completed. One that fails does not stop the others."""
    declared = project.dataset_names()
    wants_demo = not (request.targets or request.bank or declared) or (
        DEMO in request.targets and not Path(DEMO).exists()
    )
    known = [*declared, *[DEMO] * wants_demo]
    files = [target for target in request.targets if target not in known]
    _check_files(files, request, known)
    is_new = bool(files or (request.bank and not request.targets))
    given = request.name, request.items, request.bank, request.assignments
    declaration = declare(project, files, *given) if is_new else None
    if "workspace.yaml" in project.create(with_demo=wants_demo):
        say(f"Created a project in {project.folder}")
    resources = project.resources(request.resources)
    if resources.celery:
        resources.celery.require_environment()

    names = (
        [target for target in request.targets if target in known]
        if request.targets or is_new
        else project.dataset_names()
    )
    datasets, outcomes = [], []
    for name in dict.fromkeys(names):
        try:
            datasets.append(_declared(project, name, request, with_items=not is_new))
        except UatsError as error:
            complain(str(error))
            outcomes.append(False)
    absences = {dataset.name: absence for dataset in datasets if (absence := dataset.describe_absence())}
    if absences and request.targets:
        raise UatsError(next(iter(absences.values())))
    runs = [(dataset, None) for dataset in datasets if dataset.name not in absences]

    outcomes += [
        _run_one(project, resources, request.until, *each)
        for each in ([*runs, (declaration.dataset, declaration)] if declaration else runs)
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
    if request.bank and not is_present(request.bank, Path.cwd()):
        raise UatsError(f"There is no bank at {request.bank}. Check the path.")
    if request.bank and len(files) < len(request.targets):
        raise UatsError("--bank declares a new dataset. For one that is declared, use --name, or set bank in its file.")
    if request.bank:
        return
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
    project: Project, resources: ResourceSettings, until: Until, dataset: Dataset, declaration: Declaration | None
) -> bool:
    def after_reading() -> None:
        if declaration:
            declaration.save()
            say(f"  Declared in {shown_path(declaration.path)}. {declaration.describe_rerun()}")
        show_audit(results.store.open(LOG))

    say(dataset.name, style="bold")
    try:
        with _alone(project, dataset):
            results = project.results(dataset, resources)
            outdated = outdated_steps(results, until)
            if not any(step.name == LOG for step in outdated):
                after_reading()
            if outdated:
                _materialize(project, resources, dataset, until, outdated, after_reading)
                # So that the next run can tell at once that there is nothing to do.
                outdated_steps(project.results(dataset, resources), until)
            else:
                say("  The data, the settings and the code are unchanged, so nothing was recomputed.")
            show_outcome(results.store, until)
    except UatsError as error:
        complain(str(error))
        return False
    return True


@contextmanager
def _alone(project: Project, dataset: Dataset) -> Iterator[None]:
    """A second run of one dataset waits for the first, and then has only what is left to do."""
    lock = FileLock(project.folder / ".dagster" / "locks" / f"{dataset.name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("  Waiting for another run of this dataset to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _materialize(
    project: Project,
    resources: ResourceSettings,
    dataset: Dataset,
    until: Until,
    steps: list[Step],
    after_reading: Callable[[], None],
) -> None:
    # Imported here, so that a run with nothing to do does not wait for Dagster.
    from uats_pipeline.commands.progress import following
    from uats_pipeline.defs.instance import open_instance
    from uats_pipeline.defs.launch import launch

    with (
        open_instance(project, resources) as instance,
        following(len(steps), lambda step: after_reading() if step == LOG else None) as listener,
    ):
        launch(instance, dataset, resources, until, steps, listener)
