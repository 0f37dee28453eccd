"""The review of the item bank."""

import dagster as dg

from uats_pipeline.defs.metadata import describe_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.evaluation.bank_review import FLAGS, review_bank
from uats_pipeline.models.linkage import describe_unlinked
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.fitting import fit_bank
from uats_pipeline.project.results import REVIEW_STEP, Results
from uats_pipeline.project.stored_log import LOG_STEP
from uats_pipeline.reports.bank_charts import information_and_ability
from uats_pipeline.reports.drawing import as_markdown_image


def review_asset(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, REVIEW_STEP, [LOG_STEP]),
        description="One row per item: its 2PL parameters from every student, its fit, and flags for review.",
        kinds={"pytorch"},
    )
    def review(context: dg.AssetExecutionContext, storage: Storage, compute: Compute) -> dg.MaterializeResult:
        results = Results(storage.store(dataset), dataset)
        if unlinked := describe_unlinked(results.responses()):
            context.log.warning(unlinked)
        # Fitted here, because the dataset's own models need not include the 2PL.
        reviewed = review_bank(
            results.responses(), fit_bank(results, "2pl", None, compute.activate()), results.groups()
        )
        results.save_review(reviewed)
        flagged = {flag: int(reviewed.bank_review[flag].sum()) for flag in FLAGS}
        if flagged["miskeyed"]:
            context.log.warning(f"{flagged['miskeyed']:,} item(s) look miskeyed. See bank_review.parquet.")
        chart = dg.MetadataValue.md(as_markdown_image(lambda axes: information_and_ability(axes, reviewed.scale)))
        return dg.MaterializeResult(metadata=describe_table(reviewed.bank_review) | flagged | {"information": chart})

    return review
