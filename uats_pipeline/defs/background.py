"""A chore that is repeated beside a run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def repeating(chore: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do it now, and then at that interval while the block runs."""
    chore()
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            # A database that is busy or restarting may answer next time. If not, the run itself says so.
            with suppress(Exception):
                chore()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(seconds)
