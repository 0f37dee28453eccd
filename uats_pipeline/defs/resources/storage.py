"""Where results are kept."""

import dagster as dg

from uats_pipeline.files import location
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.store import Store, Stored


class Storage(dg.ConfigurableResource):
    """A folder or an S3 prefix, with one subfolder per dataset."""

    root: str
    report_url: str | None = None

    def store(self, dataset: Dataset) -> Store:
        return Store(location(self.root) / dataset.name)

    def links(self, stored: Stored) -> dict[str, dg.MetadataValue]:
        """To a step's page, if it has one."""
        links: dict[str, dg.MetadataValue] = {}
        for page in (name for name in stored.names if name.endswith(".html")):
            links["path"] = dg.MetadataValue.path(str(stored.path(page)))
            links |= self.link(stored.store.folder.name, page)
        return links

    def link(self, dataset: str, page: str) -> dict[str, dg.MetadataValue]:
        return {"report": dg.MetadataValue.url(f"{self.report_url}/{dataset}/{page}")} if self.report_url else {}
