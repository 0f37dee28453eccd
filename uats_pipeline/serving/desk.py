"""What each request does to the sections and the sittings, inside a transaction that it shares with other requests."""

import json
import secrets
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sql

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.release.inventory import RETIRED
from uats_pipeline.release.release import Release
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.release.sitting import Sitting
from uats_pipeline.serving.database import replies, sections, sittings
from uats_pipeline.serving.protocol import Configuration, Given, Refusal, Section, progress, session_state

_RELEASES_IN_MEMORY, _SITTINGS_IN_MEMORY = 8, 5000
_STATE = ("id", "section", "release", "turn", "is_ended")
# A lock on a row would not hold a sitting that two servers are both about to start.
_LOCK = sql.text("SELECT pg_advisory_xact_lock(hashtextextended(id, 0)) FROM unnest(CAST(:ids AS text[])) AS id")
_STATES = sql.select(*sittings.c[_STATE]).where(
    sittings.c.id.in_(sql.bindparam("ids", expanding=True)), sittings.c.dataset == sql.bindparam("dataset")
)
_ADVANCE, _REMEMBER = sittings.update().where(sittings.c.id == sql.bindparam("sitting")), replies.insert()


class Desk:
    """It is used by one thread. A sitting in memory is only a shortcut: the database says how far each has come."""

    def __init__(self, shelf: Shelf, dataset: str) -> None:
        self._shelf, self._dataset = shelf, dataset
        self._release = lru_cache(_RELEASES_IN_MEMORY)(lambda name: Release(shelf.bundle(name)))
        self._in_memory: OrderedDict[str, tuple[int, Sitting]] = OrderedDict()
        self._advances: list[dict[str, Any]] = []
        self._replies: list[dict[str, Any]] = []

    def current(self) -> tuple[str, Release]:
        try:
            name = self._shelf.resolve(None)
            return name, self._release(name)
        except (UatsError, OSError) as error:
            raise Refusal(503, "The current release cannot be read.") from error

    @contextmanager
    def transaction(self, engine: sql.Engine, identifiers: Collection[str]) -> Iterator[None]:
        """Holds these sittings. Nothing that happens inside may be acknowledged until the block has ended."""
        try:
            with engine.begin() as self._connection:
                # In one order, so that two servers cannot each wait for the other. SQLite has locked the whole file.
                ids = sorted(identifiers)
                if engine.name == "postgresql":
                    self._connection.execute(_LOCK, {"ids": ids})
                rows = self._connection.execute(_STATES, {"ids": ids, "dataset": self._dataset})
                self._held = {row[0]: dict(zip(_STATE, row, strict=True)) for row in rows}
                yield
                self._write()
        except BaseException:
            self._advances, self._replies = [], []
            for identifier in identifiers:
                self._in_memory.pop(identifier, None)
            raise

    def create_section(self, section: Section) -> str:
        self._offering(section.configuration())
        row = {"id": secrets.token_hex(16), "dataset": self._dataset, "configuration": section.section_configuration}
        self._connection.execute(sections.insert().values(row | {"is_ended": False}))
        return json.dumps({"sectionIdentifier": row["id"]})

    def describe_section(self, identifier: str) -> str:
        section = self._section(identifier)
        offered, statuses = section.configuration().items, self.current()[1].statuses
        ids = statuses["item_id"][statuses["status"] != RETIRED]
        items = {"itemIdentifiers": (ids if offered is None else ids[ids.isin(offered)]).tolist()}
        return json.dumps({"items": items, "section": section.model_dump(by_alias=True)})

    def end_section(self, identifier: str) -> str:
        """Sittings that are under way may still finish."""
        ours = sections.c.id == identifier, sections.c.dataset == self._dataset
        if not self._connection.execute(sections.update().where(*ours).values(is_ended=True)).rowcount:
            raise Refusal(404, "There is no such section.")
        return ""

    def start(self, section: str, identifier: str, student: str | None, group: str | None) -> str:
        if identifier in self._held:
            return self._earlier_replies(identifier)[0].reply
        configuration = self._section(section).configuration()
        name, release = self._offering(configuration)
        sitting = release.start(configuration.items, test=configuration.test, student=student)
        reply = progress(sitting, identifier, 0, name)
        state = dict(zip(_STATE, (identifier, section, name, 0, False), strict=True))
        about = {"dataset": self._dataset, "test": configuration.test, "student": student, "group": group}
        self._connection.execute(
            sittings.insert(), state | about | {"saved": sitting.to_json(), "started": time.time()}
        )
        self._held[identifier] = state
        self._keep(state, sitting, [], reply)
        return reply

    def answer(self, section: str, identifier: str, answers: dict[str, Given], follows: str | None) -> str:
        """A request may repeat any earlier answers. One that adds none gets the reply that it got before."""
        state = self._state(section, identifier)
        if state["is_ended"]:
            raise Refusal(404, "This session has been ended.")
        # It is out of memory until it is known to match the database again.
        turn, sitting = self._in_memory.pop(identifier, (None, None))
        if sitting is None or turn != state["turn"]:
            sitting = self._resumed(state)
        recorded, waiting = sitting.recorded, sitting.next_items()
        new = {item: given for item, given in answers.items() if item not in recorded}
        for item, given in answers.items():
            if item in recorded and (recorded[item].score, recorded[item].option) != given[:2]:
                raise Refusal(409, f"Item '{item}' has a different answer already, and an answer cannot be changed.")
            if item in new and item not in waiting:
                raise Refusal(
                    409, f"Item '{item}' was not asked. The session is waiting for: {listed(waiting) or 'nothing'}."
                )
        if not new:
            self._in_memory[identifier] = state["turn"], sitting
            earlier = self._earlier_replies(identifier)
            return next(row for row in earlier[::-1] if not answers or answers.keys() & json.loads(row.answered)).reply
        if follows not in (None, session_state(identifier, state["turn"])):
            raise Refusal(409, "The sessionState is not the latest. Send a request with no itemResult to get that one.")
        try:
            for item, given in new.items():
                sitting.answer(item, **given._asdict())
        except UatsError as error:
            raise Refusal(400, str(error)) from None
        reply = progress(sitting, identifier, state["turn"] + 1, state["release"])
        state["turn"] += 1
        ending = {"finished": None, "answers": None}
        if sitting.finished:
            maxima = self._release(state["release"]).marking.maxima
            rows = [
                (item, each.score, maxima[item], each.option, each.seconds) for item, each in sitting.recorded.items()
            ]
            ending = {"finished": time.time(), "answers": json.dumps(rows)}  # type: ignore[dict-item]
        self._advances.append({"sitting": identifier, "turn": state["turn"], "saved": sitting.to_json()} | ending)
        self._keep(state, sitting, list(new), reply)
        return reply

    def end(self, section: str, identifier: str) -> str:
        """Its answers are kept."""
        self._state(section, identifier)["is_ended"] = True
        self._connection.execute(_ADVANCE, {"sitting": identifier, "is_ended": True})
        self._in_memory.pop(identifier, None)
        return ""

    def _section(self, identifier: str) -> Section:
        ours = sections.c.id == identifier, sections.c.dataset == self._dataset, ~sections.c.is_ended
        if (configuration := self._connection.scalar(sql.select(sections.c.configuration).where(*ours))) is None:
            raise Refusal(404, "There is no such section.")
        return Section.model_validate({"sectionConfiguration": configuration})

    def _offering(self, configuration: Configuration) -> tuple[str, Release]:
        name, release = self.current()
        if configuration.test not in release.tests:
            raise Refusal(
                400, f"The current release has no test '{configuration.test}'. It has: {listed(release.tests)}."
            )
        if configuration.items is not None and set(configuration.items).isdisjoint(release.item_ids):
            raise Refusal(400, "None of the section's items is live in the current release.")
        return name, release

    def _state(self, section: str, identifier: str) -> dict[str, Any]:
        if (state := self._held.get(identifier)) is None or state["section"] != section:
            raise Refusal(404, "There is no such session in this section.")
        return state

    def _resumed(self, state: dict[str, Any]) -> Sitting:
        self._write()
        saved = self._connection.scalar(sql.select(sittings.c.saved).where(sittings.c.id == state["id"]))
        try:
            return self._release(state["release"]).resume(str(saved))
        except (UatsError, OSError) as error:
            raise Refusal(503, f"Release {state['release']}, on which this session began, cannot be read.") from error

    def _earlier_replies(self, identifier: str) -> list[Any]:
        self._write()
        return list(self._connection.execute(replies.select().where(replies.c.sitting == identifier).order_by("turn")))

    def _keep(self, state: dict[str, Any], sitting: Sitting, answered: list[str], reply: str) -> None:
        self._replies.append(
            {"sitting": state["id"], "turn": state["turn"], "answered": json.dumps(answered), "reply": reply}
        )
        self._in_memory[state["id"]] = state["turn"], sitting
        if len(self._in_memory) > _SITTINGS_IN_MEMORY:
            self._in_memory.popitem(last=False)

    def _write(self) -> None:
        for statement, rows in ((_ADVANCE, self._advances), (_REMEMBER, self._replies)):
            if rows:
                self._connection.execute(statement, rows)
        self._advances, self._replies = [], []
