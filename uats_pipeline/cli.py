"""The `uats` command. Each command imports its work when it is called, so that `--help` is instant."""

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
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key of the dataset's file. Repeatable."),
    ] = None,
    until: Annotated[Until, typer.Option(help="The last stage to run.")] = Until.REPORT,
    project: ProjectOption = Path(),
    resources: ResourcesOption = "local",
) -> None:
    """Read, calibrate, train and report. With no argument, run every dataset whose data is there."""
    from uats_pipeline.commands.run import Request, run

    if not run(_project(project), Request(targets or [], name, items, assignments or [], until.value, resources)):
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
    """Rebuild a dataset's report from its stored tables, with no training."""
    from uats_pipeline.commands.report import report

    report(_project(project), name, resources)


def _project(folder: Path) -> "Project":
    from uats_pipeline.project.folder import Project

    return Project(folder.expanduser().resolve())


def main() -> None:
    try:
        app()
    except (UatsError, OSError) as error:
        from uats_pipeline.commands.terminal import complain

        complain(str(error))
        sys.exit(1)
