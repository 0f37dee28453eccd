"""Where results are kept."""

from pathlib import Path

import dagster as dg

from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.store import Store


class Storage(dg.ConfigurableResource):
    """A folder with one subfolder per dataset."""

    root: str
    report_url: str | None = None

    def store(self, dataset: Dataset) -> Store:
        return Store(Path(self.root) / dataset.name)
