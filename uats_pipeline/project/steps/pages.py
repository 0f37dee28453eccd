"""The four pages."""

from uats_pipeline.project.publishing import RELEASE_PAGES, current_summary, is_published, publish
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.banks import review
from uats_pipeline.project.steps.dossier import dossier
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.metrics import metrics
from uats_pipeline.project.steps.stopping import stopping_rules
from uats_pipeline.project.store.names import EVALUATION_PAGE, INDEX_PAGE, STOPPING_PAGE
from uats_pipeline.project.store.reports import load_evaluation
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.evaluation.findings import findings
from uats_pipeline.reports.evaluation.page import render_evaluation


@step("evaluation_report", after=[metrics()], in_root=True)
def evaluation_page(work: Work) -> Product:
    """One self-contained HTML page: the evidence from the folds, and the audit of the data."""
    tables = load_evaluation(work[metrics()])
    return Product({EVALUATION_PAGE: render_evaluation(tables).encode()}, facts={"finding": findings(tables).headline})


@step("stopping_report", after=[stopping_rules()], still_holds=lambda stored: is_published(stored.store, STOPPING_PAGE))
def stopping_page(work: Work) -> Product:
    """One self-contained HTML page: the stopping rule, its errors, and its rivals."""
    # So that the links of a run that ends before the release lead somewhere.
    publish(work.store, [STOPPING_PAGE, *[INDEX_PAGE] * (not (work.store.folder / INDEX_PAGE).exists())])
    return Product({})


@step(
    "release_report",
    after=[log(), review(), stopping_rules(), dossier()],
    still_holds=lambda stored: all(is_published(stored.store, page) for page in RELEASE_PAGES),
)
def release_pages(work: Work) -> Product:
    """The page of the current release, and the bank's and the stopping rule's again with its statuses and its rule."""
    publish(work.store)
    return Product({})


def summary(store: Store) -> Product:
    found = current_summary(store)
    return Product(
        {}, facts={"summary": found.headline, **found.lines, "needs_attention": "\n".join(found.attention) or None}
    )
