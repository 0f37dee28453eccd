"""`uats report`: the report again, from stored tables alone."""

from uats_pipeline.commands.terminal import say, show_results, shown_path
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.project.folder import Project
from uats_pipeline.project.store import Store
from uats_pipeline.project.stored_evaluation import REPORT_FILE, load_evaluation, save_report
from uats_pipeline.reports.evaluation import render_evaluation


def report(project: Project, name: str, resources: str) -> None:
    root = project.output_root(project.resources(resources))
    stored = sorted(path.name for path in root.glob("*") if path.is_dir())
    if name not in stored:
        raise UatsError(
            f"There are no results for '{name}'. {suggest(name, stored) if stored else 'Use uats run first.'}"
        )
    store = Store(root / name)
    tables = load_evaluation(store)
    save_report(store, render_evaluation(tables))
    show_results(tables)
    say(f"  Report: {shown_path(store.folder / REPORT_FILE)}")
