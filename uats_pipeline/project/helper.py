"""One helper of a `Crew`. It reads a run's terms and then the names of steps, each as a line of JSON."""

import gc
import json
import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue


def main() -> None:
    requests = SimpleQueue[str]()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        # The run is over, or was killed. Every write is atomic, so a step may be dropped at any point.
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    # Whatever a library prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.set_threshold(100_000)

    from uats_pipeline.base.files import location
    from uats_pipeline.project.crew import work_ahead
    from uats_pipeline.project.plan import plan
    from uats_pipeline.project.settings.dataset import Dataset, DatasetSettings
    from uats_pipeline.project.store.results import Results
    from uats_pipeline.project.store.stamps import Store

    terms = json.loads(requests.get())
    dataset = Dataset(terms["name"], DatasetSettings.parse(terms["settings"]), Path(terms["folder"]))
    store, steps = Store(location(terms["store"])), {step.name: step for step in plan(dataset.settings)}
    print("[]", file=replies, flush=True)
    while True:
        reply = work_ahead(
            Results(store, dataset, terms["threads"]), steps[json.loads(requests.get())], terms["run_id"]
        )
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
