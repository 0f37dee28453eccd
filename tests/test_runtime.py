import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="Torch uses GNU OpenMP on Linux alone")
@pytest.mark.parametrize(("given", "spins"), [({}, 3000), ({"GOMP_SPINCOUNT": "77"}, 77)])
def test_openmp_reports_that_idle_threads_spin_briefly_unless_the_user_chose_otherwise(given, spins):
    environment = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    shown = subprocess.run(
        [sys.executable, "-c", "from uats_pipeline import calibrate"],
        env=environment | given | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr
