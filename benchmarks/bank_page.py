"""How soon bank.html is written for a class, and how soon a browser can use it for 27,000 items. Both are simulated."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.helpers import BROWSER_FLAGS
from uats_pipeline import simulate_log

IMPORTS = "import gc; gc.set_threshold(100_000); import uats_pipeline.project.pipeline, uats_pipeline.commands.progress"


def seconds_to_page(folder, file, *options):
    """Until the page is there, and until the command has ended."""
    start = time.time()
    command = [sys.executable, "-m", "uats_pipeline", "run", file, "--until", "calibration", *options]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return (folder / "output" / Path(file).stem / "bank.html").stat().st_mtime - start, time.time() - start


def seconds_to_import():
    start = time.time()
    return float(subprocess.check_output([sys.executable, "-c", f"{IMPORTS}, time; print(time.time())"])) - start


def for_a_class(folder):
    log = simulate_log(students=25, items=30, responses_per_student=None)
    rows = []
    for number in range(3):
        (project := folder / str(number)).mkdir()
        log.responses.pivot(index="student_id", columns="item_id", values="correct").to_csv(project / "class.csv")
        rows.append((seconds_to_import(), *seconds_to_page(project, "class.csv")))
    imports, page, end = map(statistics.median, zip(*rows, strict=True))
    print(
        f"A class: imports take {imports:.1f} s, bank.html is there {page - imports:.1f} s later, and the "
        f"command ends at {end:.1f} s"
    )


def for_a_large_bank(folder):
    simulate_log(students=12_000, items=27_000, responses_per_student=130).responses.to_parquet(
        folder / "large.parquet"
    )
    written, path = (
        seconds_to_page(folder, "large.parquet", "--set", "models=2pl")[0],
        folder / "output/large/bank.html",
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.fill("#search", "q26543")
        expect(page.locator(".tabulator-row")).to_have_count(1)
        page.click(".tabulator-row")
        expect(page.locator("#details")).to_contain_text("q26543")
        usable = time.perf_counter() - start
    print(
        f"27,000 items: {path.stat().st_size / 1e6:.1f} MB, written in {written:.0f} s; opened, searched and "
        f"clicked in {usable:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for_a_class(Path(scratch))
        for_a_large_bank(Path(scratch))
