"""Our abilities against R mirt's under the exported bank, on simulated exams: python -m benchmarks.exported_banks"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peer_runs import RSCRIPT, SCRIPTS
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.base.encoding import as_csv
from uats_pipeline.exchange.writing import parameter_sheet
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_record import full_record_abilities


def compare(name, marks, model, **structure):
    log = read_responses(
        marks.reset_index(), items=pd.DataFrame({"item_id": marks.columns, "max_score": marks.max().to_numpy()})
    )
    bank = calibrate(log, model, device="cpu", **structure)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, each) for each in ("parameters.csv", "answers.csv", "result.csv")]
        paths[0].write_bytes(as_csv(parameter_sheet(bank), "%.9g"))
        marks.to_csv(paths[1], index=False)
        subprocess.run([RSCRIPT, SCRIPTS / "score_export.R", *paths], check=True)
        theirs = pd.read_csv(paths[2]).iloc[:, 0].to_numpy()
    gap = np.abs(full_record_abilities(bank.response_model(), ResponseMatrix.from_log(log))[0] - theirs)
    print(f"{name}: abilities differ by {gap.mean():.5f} on average, and by at most {gap.max():.5f}", flush=True)


if __name__ == "__main__":
    rows = simulate_log(students=1000, items=40, skills=2, responses_per_student=None).responses
    right = rows.pivot(index="student_id", columns="item_id", values="correct")
    marks = right.iloc[:, :30].copy()
    marks.iloc[:, :10] += right.iloc[:, 30:].to_numpy()
    compare("2PL", right, "2pl")
    compare("3PL with GPCM items", marks, "3pl")
    compare("GRM", marks, "grm")
    compare("Two dimensions", right, "mirt", dimensions=2)
