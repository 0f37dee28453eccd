"""The pages that speak of the current release. Each is a function of the stored tables and of the shelf.

They belong to no step's files, since a rollback or a promotion rewrites them without a run.
"""

from collections.abc import Iterable

from uats_pipeline.base.files import write_files
from uats_pipeline.ingest.simulator import SIMULATED
from uats_pipeline.project.dossiers import describe_standing, dossier_of, item_history
from uats_pipeline.project.store.lineage import bank_hash
from uats_pipeline.project.store.names import (
    BANK_PAGE,
    BANK_REVIEW,
    INDEX_PAGE,
    LOG,
    METRICS,
    STOPPING_PAGE,
    STOPPING_RULES,
)
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.release.dossier import Dossier
from uats_pipeline.reports.release.summary import Summary, summarize

RELEASE_PAGES = (INDEX_PAGE, BANK_PAGE, STOPPING_PAGE)
_REVIEW_TABLES = ("bank_review", "dif", "item_curves", "options", "test_statistics")


def publish(store: Store, pages: Iterable[str] = RELEASE_PAGES) -> list[str]:
    """Write those of the pages whose tables are stored, and return their names."""
    shelf = Shelf(store.folder)
    dossier = dossier_of(shelf, current) if (current := shelf.current()) else None
    renderers = {INDEX_PAGE: _index, BANK_PAGE: _bank, STOPPING_PAGE: _stopping}
    made = {page: html for page in pages if (html := renderers[page](store, dossier))}
    write_files({store.folder / page: html.encode() for page, html in made.items()})
    return list(made)


def is_published(store: Store, page: str) -> bool:
    """Whether it is whole, and speaks of the release that is current now."""
    path, mark = store.folder / page, f'<meta name="release" content="{Shelf(store.folder).current() or ""}">'
    return path.exists() and mark.encode() in (html := path.read_bytes())[:200] and html.endswith(b"</html>")


def current_summary(store: Store) -> Summary:
    shelf = Shelf(store.folder)
    if current := shelf.current():
        return summarize(dossier_of(shelf, current), describe_standing(shelf))
    return Summary("This dataset has no current release.", {}, describe_standing(shelf))


# Each page's code is imported when it is wanted, since two of them load the chart library.
def _index(store: Store, dossier: Dossier | None) -> str:
    from uats_pipeline.reports.release.page import render_index

    return render_index(store.folder.name, dossier, describe_standing(Shelf(store.folder)))


def _bank(store: Store, dossier: Dossier | None) -> str | None:
    from uats_pipeline.reports.bank.page import BankTables, render_bank

    log, shelf = store.find(LOG), Shelf(store.folder)
    if (review := store.find(BANK_REVIEW)) and "test_statistics.parquet" in review.names:
        reviewed = {name: review.table(name) for name in _REVIEW_TABLES}
    elif metrics := store.find(METRICS):
        # Results from before the item analysis have only these, with the evaluation's tables.
        reviewed = {name: metrics.table(f"evaluation/{name}") for name in _REVIEW_TABLES[:3]}
    else:
        return None
    is_simulated = log and log.table("sources")["read_as"].eq(SIMULATED).any()
    origin = "bank" if log and is_simulated and bank_hash(log) else "simulated" if is_simulated else "real"
    tables = BankTables(reviewed, log.table("items") if log else reviewed["bank_review"], item_history(shelf), origin)
    return render_bank(
        store.folder.name, tables, dossier, has_neighbours=bool(dossier) or (store.folder / INDEX_PAGE).exists()
    )


def _stopping(store: Store, dossier: Dossier | None) -> str | None:
    from uats_pipeline.project.store.reports import load_stopping
    from uats_pipeline.reports.stopping.page import render_stopping

    stored = store.find(STOPPING_RULES)
    return render_stopping(load_stopping(stored), dossier) if stored else None
