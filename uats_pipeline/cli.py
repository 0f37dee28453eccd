"""The `uats` command. Each command imports its work when it is called, so that `--help` is instant."""

import gc
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uats_pipeline.errors import UatsError

if TYPE_CHECKING:
    from uats_pipeline.project.folder import Project

app = typer.Typer(
    help="From students' response logs to a calibrated item bank, a trained adaptive test and its report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ProjectOption = Annotated[Path, typer.Option("--project", metavar="DIR", help="The project folder.")]
ResourcesOption = Annotated[str, typer.Option(metavar="NAME", help="A file of resources/: local or cluster.")]


class Until(StrEnum):
    RESPONSES = "responses"
    CALIBRATION = "calibration"
    REPORT = "report"
    RELEASE = "release"


class Queue(StrEnum):
    CPU = "cpu"
    GPU = "gpu"
    ALL = "all"


@app.command()
def run(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME | FILE]...", help="Declared datasets, or the files, folders or URLs of a new one."
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The name for the dataset made of the files.")] = None,
    items: Annotated[str | None, typer.Option(metavar="FILE", help="An item table, answer key or Q-matrix.")] = None,
    bank: Annotated[str | None, typer.Option(metavar="FILE", help="Existing item parameters to start from.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key of the dataset's file. Repeatable."),
    ] = None,
    until: Annotated[Until, typer.Option(help="The last stage to run.")] = Until.RELEASE,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
) -> None:
    """Read, calibrate, train, report and release. With no argument, run every dataset whose data is there."""
    from uats_pipeline.commands.run import Request, run

    if not run(_project(project), Request(targets or [], name, items, assignments or [], until.value, resources, bank)):
        raise typer.Exit(1)


@app.command()
def ui(
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
    port: Annotated[int, typer.Option(min=1, max=65534, help="Reports are served on the next port.")] = 3000,
) -> None:
    """Open the project in Dagster's web UI, on this machine only."""
    from uats_pipeline.commands.ui import ui

    ui(_project(project), resources, port)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a project folder with the demo in it. Existing files are left alone."""
    from uats_pipeline.commands.terminal import say

    project = _project(folder)
    written = project.create(with_demo=True)
    say(f"Wrote {', '.join(written)} in {project.folder}" if written else f"{project.folder} is already a project.")


@app.command()
def report(name: str, project: ProjectOption = Path(), resources: ResourcesOption = "local") -> None:
    """Rebuild a dataset's reports from its stored tables, with no training."""
    from uats_pipeline.commands.report import report

    report(_project(project), name, resources)


@app.command()
def score(
    name: str,
    file: str,
    items: Annotated[str | None, typer.Option(metavar="FILE", help="A key, in place of the release's own.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")] = None,
    release: Annotated[str | None, typer.Option(metavar="NUMBER", help="In place of the current one.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key for reading.")
    ] = None,
    mastery: Annotated[
        bool, typer.Option("--mastery", help="Also write each student's mastery of each skill.")
    ] = False,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
) -> None:
    """Score new students' answers with a dataset's release, with standard errors."""
    from uats_pipeline.commands.score import score

    score(_project(project), name, file, items, output, release, assignments or [], resources, with_mastery=mastery)


@app.command()
def export(
    name: str,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="In place of output/NAME/export.")] = None,
    release: Annotated[str | None, typer.Option(metavar="NUMBER", help="In place of the current one.")] = None,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
) -> None:
    """Write a release's parameters, statistics, forms, panels and cuts as CSV files and as one workbook."""
    from uats_pipeline.commands.export import export

    export(_project(project), name, release, output, resources)


@app.command()
def serve(
    name: str,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Beyond this machine, put TLS in front.")] = "127.0.0.1",
    token_seconds: Annotated[int, typer.Option(min=1, max=86400, help="How long a token lasts.")] = 3600,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
) -> None:
    """Serve a dataset's current release to a delivery platform, by 1EdTech's CAT 1.0."""
    from uats_pipeline.commands.serve import serve

    serve(_project(project), name, host, port, token_seconds, resources)


@app.command()
def releases(name: str, project: ProjectOption = Path(), resources: ResourcesOption = "local") -> None:
    """List a dataset's releases, and why any was not promoted."""
    from uats_pipeline.commands.releases import releases

    releases(_project(project), name, resources)


@app.command()
def rollback(name: str, project: ProjectOption = Path(), resources: ResourcesOption = "local") -> None:
    """Return to the release that was current before this one."""
    from uats_pipeline.commands.releases import make_current

    make_current(_project(project), name, None, resources)


@app.command()
def promote(name: str, number: str, project: ProjectOption = Path(), resources: ResourcesOption = "local") -> None:
    """Make one release current, whatever its checks said."""
    from uats_pipeline.commands.releases import make_current

    make_current(_project(project), name, number, resources)


@app.command()
def worker(
    queue: Annotated[Queue, typer.Option(help="gpu takes the training steps, and cpu the others.")] = Queue.ALL,
    steps: Annotated[int, typer.Option(min=1, help="How many to run at once.")] = 1,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "cluster",
) -> None:
    """Run steps for a cluster, until stopped."""
    from uats_pipeline.commands.worker import worker

    worker(_project(project), resources, queue.value, steps)


def _project(folder: Path) -> "Project":
    from uats_pipeline.project.folder import Project

    return Project(folder.expanduser().resolve())


def main() -> None:
    # Dagster stops on SIGTERM by way of the SIGINT handler, which a background shell job starts without.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Importing torch and Dagster makes millions of objects, which the default threshold would walk again and again.
    gc.set_threshold(100_000)
    try:
        app()
    except Exception as error:
        from uats_pipeline.base.files import report_of, storage_fault
        from uats_pipeline.commands.terminal import complain

        fault = storage_fault(report_of(error))
        if not (fault or isinstance(error, UatsError | OSError)):
            raise
        complain(str(fault or error))
        sys.exit(1)
