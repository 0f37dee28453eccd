"""Does the requests that are waiting, in order, and commits them together before any is answered."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from uats_pipeline.serving.desk import Desk
from uats_pipeline.serving.protocol import Refusal

_MOST_IN_A_TRANSACTION = 64
_log = logging.getLogger("uvicorn.error")


class _Request(NamedTuple):
    sitting: str | None
    work: Callable[[Desk], str]
    outcome: "asyncio.Future[str | Refusal]"


class Clerk:
    def __init__(self, desk: Desk, engine: sql.Engine) -> None:
        self._desk, self._engine, self._thread = desk, engine, ThreadPoolExecutor(1)
        self._waiting: list[_Request] = []
        self._working: asyncio.Task[None] | None = None

    async def do(self, work: Callable[[Desk], str], sitting: str | None = None) -> str:
        """`sitting` is any that the work reads or changes."""
        self._waiting.append(request := _Request(sitting, work, asyncio.get_running_loop().create_future()))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        if isinstance(outcome := await request.outcome, Refusal):
            raise outcome
        return outcome

    async def _work(self) -> None:
        while batch := self._waiting[:_MOST_IN_A_TRANSACTION]:
            del self._waiting[: len(batch)]
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, batch)
            for request, outcome in zip(batch, outcomes, strict=True):
                if not request.outcome.cancelled():
                    request.outcome.set_result(outcome)

    def _commit(self, batch: list[_Request]) -> list[str | Refusal]:
        try:
            with self._desk.transaction(self._engine, {each.sitting for each in batch if each.sitting}):
                return [self._outcome(request) for request in batch]
        except SQLAlchemyError as error:
            _log.error("The database of sittings failed with %s.", type(getattr(error, "orig", error)).__name__)
            return [Refusal(503, "The request could not be stored. Send it again.") for _ in batch]
        except Exception:  # noqa: BLE001 (every request must get a reply)
            if len(batch) > 1:
                # One request's fault must not fail the others.
                return [outcome for request in batch for outcome in self._commit([request])]
            _log.exception("A request failed.")
            return [Refusal(500, "The request failed, and nothing of it was stored.")]

    def _outcome(self, request: _Request) -> str | Refusal:
        try:
            return request.work(self._desk)
        except Refusal as refusal:
            if refusal.__cause__:
                _log.error("%s", refusal.__cause__)
            return refusal
