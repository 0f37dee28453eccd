"""Answers a second against a bare endpoint that does one durable write: python -m benchmarks.serving PROJECT NAME"""

import asyncio
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from tests.delivery import Line, new_section, results, serving, waiting

CLIENTS, SECONDS = 200, 15


def bare_endpoint(port):
    """FastAPI, uvicorn, SQLAlchemy and SQLite as the service sets them up, with one commit for each request."""
    import uvicorn
    from fastapi import FastAPI

    from uats_pipeline.serving.database import Database, replies

    app, engine, lock, turns = (
        FastAPI(),
        Database(Path.cwd(), "bare", None).open()[0],
        threading.Lock(),
        iter(range(10**9)),
    )
    app.get("/health")(lambda: {})
    insert = replies.insert()

    @app.post("/write")
    def write(body: dict) -> dict:
        with lock, engine.begin() as connection:
            connection.execute(insert, {"sitting": "", "turn": next(turns), "answered": str(body), "reply": ""})
        return {}

    uvicorn.run(app, port=port, log_level="warning", access_log=False)


def load(port, token, work):
    waits, end = [], time.perf_counter() + SECONDS

    async def timed(request):
        start = time.perf_counter()
        reply = await request
        waits.append(time.perf_counter() - start)
        return reply

    async def client():
        line = Line(port, token)
        while time.perf_counter() < end:
            await work(line, timed)
        line.close()

    async def run():
        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    asyncio.run(run())
    return len(waits) / (time.perf_counter() - end + SECONDS), 1000 * np.quantile(waits, 0.99)


def main(project, name):
    folder, rng = Path(tempfile.mkdtemp(dir=project)), np.random.default_rng(0)
    shutil.copytree(project / "resources", folder / "resources")
    shutil.copytree(project / "output" / name / "releases", folder / "output/exam/releases")
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])

    async def write(line, timed):
        await timed(line.post("/write", results({"q1": 1}, "state")))

    async def sit(line, timed):
        reply = await line.post(sessions, {})
        path = f"{sessions}/{reply['sessionIdentifier']}/results"
        while items := waiting(reply):
            reply = await timed(line.post(path, results({items[0]: rng.integers(2)}, reply["sessionState"])))

    try:
        with serving(folder, ("-m", "benchmarks.serving")) as server:
            bare = load(server.port, "", write)
        with serving(folder) as server:
            sessions = new_section(client := server.client())
            ours = load(server.port, client.headers["Authorization"], sit)
    finally:
        shutil.rmtree(folder)
    for label, (rate, slowest) in (("bare endpoint", bare), ("uats serve", ours)):
        print(f"{label}: {rate:,.0f} a second, and {slowest:.0f} ms at the 99th percentile, with {CLIENTS} clients")
    print(f"ratio: {ours[0] / bare[0]:.2f}")


if __name__ == "__main__":
    bare_endpoint(int(sys.argv[2])) if sys.argv[1] == "--port" else main(Path(sys.argv[1]).resolve(), sys.argv[2])
