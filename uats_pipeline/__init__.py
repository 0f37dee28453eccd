"""From students' response logs to a calibrated item bank and a trained adaptive test.

The exports are lazy, so importing one numerical module never loads Dagster or DuckDB.
"""

import os
from typing import TYPE_CHECKING

from uats_pipeline.base.exports import lazy_exports

if TYPE_CHECKING:
    from uats_pipeline.administration.constraints.settings import ConstraintSettings as ConstraintSettings
    from uats_pipeline.administration.constraints.settings import ContentBound as ContentBound
    from uats_pipeline.administration.constraints.settings import ItemSets as ItemSets
    from uats_pipeline.defs.build import dataset_definitions as dataset_definitions
    from uats_pipeline.errors import UatsError as UatsError
    from uats_pipeline.exchange.reading import read_bank as read_bank
    from uats_pipeline.ingest.reader import read_responses as read_responses
    from uats_pipeline.ingest.simulator import simulate_log as simulate_log
    from uats_pipeline.models.calibration import calibrate as calibrate
    from uats_pipeline.mst.assembly import assemble as assemble
    from uats_pipeline.mst.design import MstSettings as MstSettings
    from uats_pipeline.release.release import load_release as load_release
    from uats_pipeline.simulation.simulate import simulate as simulate

# By default torch's idle threads spin for milliseconds, so that sharing a core with any other program makes a run
# up to twenty times slower. Its OpenMP library reads this when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_HOMES = {
    "ConstraintSettings": "administration.constraints.settings",
    "ContentBound": "administration.constraints.settings",
    "ItemSets": "administration.constraints.settings",
    "MstSettings": "mst.design",
    "UatsError": "errors",
    "assemble": "mst.assembly",
    "calibrate": "models.calibration",
    "dataset_definitions": "defs.build",
    "load_release": "release.release",
    "read_bank": "exchange.reading",
    "read_responses": "ingest.reader",
    "simulate": "simulation.simulate",
    "simulate_log": "ingest.simulator",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
