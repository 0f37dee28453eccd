"""Run a peer in a process of its own, on the same answers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

SCRIPTS = Path(__file__).with_name("peers")
PEER_PYTHON = os.environ.get("UATS_PEER_PYTHON", ".venv-peers/bin/python")
RSCRIPT = os.environ.get("UATS_RSCRIPT", "Rscript")
TIME_LIMIT_S = 75
# Importing uats_pipeline sets this, and the peers should run with their own defaults.
PEER_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}


def python_peer(name, item_type="2PL", dimensions=1):
    return [PEER_PYTHON, SCRIPTS / "fit.py", name, item_type, str(dimensions)]


def r_mirt(item_type="2PL", dimensions=1):
    return [RSCRIPT, SCRIPTS / "fit.R", item_type, str(dimensions)]


def run_peer(command, log):
    """The seconds of the fit alone, and a table of slopes `a1`, ..., intercepts `d` and any guessing `g`.

    Raises FileNotFoundError if the peer is not installed, and TimeoutExpired past the time limit.
    """
    if not shutil.which(command[0]):
        raise FileNotFoundError(f"{command[0]} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        answers, result = Path(folder, "answers.csv"), Path(folder, "result.csv")
        wide = log.responses.pivot(index="student_id", columns="item_id", values="score")
        wide.to_csv(answers, header=False, index=False, float_format="%d")
        finished = subprocess.run(
            [*command, answers, result],
            stdout=subprocess.PIPE,
            text=True,
            timeout=TIME_LIMIT_S,
            check=True,
            env=PEER_ENVIRONMENT,
        )
        return float(finished.stdout.split()[-1]), pd.read_csv(result)
