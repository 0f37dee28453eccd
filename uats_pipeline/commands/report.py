"""`uats report`: the reports again, from stored tables alone."""

from uats_pipeline.base.files import write_files
from uats_pipeline.commands.terminal import show_pages, show_results, show_summary
from uats_pipeline.project.folder import Project
from uats_pipeline.project.publishing import publish
from uats_pipeline.project.store.names import BANK_PAGE, BANK_REVIEW, EVALUATION_PAGE, METRICS
from uats_pipeline.project.store.reports import load_evaluation
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.evaluation.page import render_evaluation


def report(project: Project, name: str, resources: str) -> None:
    store = project.stored(name, resources)
    if store.find(BANK_REVIEW) and not store.find(METRICS):
        show_pages(store, publish(store, [BANK_PAGE]))
        return
    tables = load_evaluation(store.open(METRICS))
    write_files({store.folder / EVALUATION_PAGE: render_evaluation(tables).encode()})
    pages = [*publish(store), EVALUATION_PAGE]
    if Shelf(store.folder).current():
        show_summary(store)
    else:
        show_results(tables)
    show_pages(store, pages)
