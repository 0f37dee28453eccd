"""`uats export`."""

from pathlib import Path

from uats_pipeline.base.files import write_files
from uats_pipeline.commands.terminal import say, shown_path
from uats_pipeline.exchange.export import export_files
from uats_pipeline.project.dossiers import dossier_of
from uats_pipeline.project.folder import Project
from uats_pipeline.release.release import Release
from uats_pipeline.release.shelf import Shelf


def export(project: Project, name: str, version: str | None, output: Path | None, resources: str) -> None:
    store = project.stored(name, resources)
    shelf = Shelf(store.folder)
    chosen = shelf.resolve(version)
    release, tables = Release(shelf.bundle(chosen)), dossier_of(shelf, chosen).tables
    errors = release.bank.parameters.filter(regex="^item_id$|_se$").dropna(axis=1, how="all")
    statistics = tables["items"].merge(errors, how="left")
    if "analysis" in tables:
        statistics = statistics.merge(tables["analysis"], how="left")
    # A folder for each release, so that no table of another is ever left beside these.
    folder = (output.expanduser().resolve() if output else store.folder / "export") / chosen
    files = export_files(release, chosen, statistics)
    write_files({folder / file: content for file, content in files.items()})
    say(f"Wrote {', '.join(files)} in {shown_path(folder)}")
