"""`uats ui`: Dagster's webserver and daemon, on loopback."""

import os
import socket
import warnings
from contextlib import suppress

import psutil
from dagster._cli.dev import dev_command

from uats_pipeline.commands.report_server import LOOPBACK, serving_reports
from uats_pipeline.commands.terminal import say
from uats_pipeline.defs.automation import automation
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.defs.naming import job_name
from uats_pipeline.errors import UatsError
from uats_pipeline.project.folder import Project


def ui(project: Project, resources: str, port: int) -> None:
    if "workspace.yaml" in project.create(with_demo=not project.dataset_names()):
        say(f"Created a project in {project.folder}")
    # A fault in a settings file is clearer here than inside the UI's stack trace.
    settings = project.resources(resources)
    datasets = [project.dataset(name) for name in project.dataset_names()]
    for dataset in datasets:
        list(automation(project, settings, dataset))
    if not _is_free(port):
        raise UatsError(f"Port {port} is in use. Choose another with --port.")

    # Links in old runs' metadata keep working as long as the port stays the same.
    with (
        open_instance(project, settings),
        serving_reports(project.output_root(settings), port + 1 if _is_free(port + 1) else 0) as report_url,
        suppress(KeyboardInterrupt),
    ):
        os.environ.update(UATS_PROJECT=str(project.folder), UATS_RESOURCES=resources, UATS_REPORT_URL=report_url)
        os.chdir(project.folder / ".dagster")
        say(f"Starting Dagster at http://{LOOPBACK}:{port} (Ctrl+C stops it)")
        for dataset in datasets:
            say(f"  {dataset.name}: http://{LOOPBACK}:{port}/locations/uats_pipeline/jobs/{job_name(dataset)}")
        arguments = [
            "-w",
            str(project.folder / "workspace.yaml"),
            "--host",
            LOOPBACK,
            "--port",
            str(port),
            "--log-level",
            "warning",
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                dev_command.main(arguments, standalone_mode=False)
        finally:
            _stop_children()


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _stop_children() -> None:
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    psutil.wait_procs(children, timeout=10)
