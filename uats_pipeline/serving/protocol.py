"""The messages of CAT 1.0's REST binding, as far as this service uses them. Other fields are ignored."""

import base64
import json
import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from uats_pipeline.release.sitting import Sitting

Text = Annotated[str, Field(max_length=1000)]
Label = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
_NOT_YET_ANSWERED = ("initial", "pendingSubmission", "pendingResponseProcessing")
_ISO_DURATION = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.ASCII)


class Refusal(Exception):
    def __init__(self, status: int, description: str) -> None:
        super().__init__(description)
        self.status = status


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Configuration(BaseModel):
    """This engine's own format for a section. With no `items`, any of the release's may be asked."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    test: Text = "cat"
    items: list[Text] | None = None


class Section(Message):
    section_configuration: str = Field(
        "", description="JSON in base64. An empty one is the current release's CAT.", examples=["e30="]
    )

    def configuration(self) -> Configuration:
        try:
            text = base64.b64decode("".join(self.section_configuration.split()), validate=True)
            return Configuration.model_validate_json(text.strip() or b"{}")
        except ValidationError as error:
            raise Refusal(400, f"sectionConfiguration is not valid. {describe_faults(error.errors())}") from None
        except ValueError:
            raise Refusal(400, "sectionConfiguration must be JSON in base64.") from None


class Pair(Message):
    key: Text
    value: Label


class Session(Message):
    prior_data: list[Pair] | None = Field(None, description="The keys `student_id` and `group` are used.")


class Value(Message):
    # A typed answer may be long. Only its start is kept.
    value: Annotated[str, Field(max_length=2**20)] | bool | None = None


class Variable(Message):
    identifier: Text
    value: list[Value] | None = None


class CandidateResponse(Message):
    value: list[Value] | None = None


class ResponseVariable(Variable):
    candidate_response: CandidateResponse | list[Value] | None = None

    @property
    def texts(self) -> list[str]:
        given = self.candidate_response
        values = (given.value if isinstance(given, CandidateResponse) else given) or self.value or []
        return [str(each.value) for each in values if each.value is not None]


class Given(NamedTuple):
    """The arguments of `Sitting.answer`."""

    score: float
    option: str | None
    seconds: float | None


class ItemResult(Message):
    identifier: Text
    session_status: Text | None = None
    outcome_variables: list[ResponseVariable] | None = Field(None, description="`SCORE` is the mark.")
    response_variables: list[ResponseVariable] | None = Field(None, description="`RESPONSE` and `duration` are kept.")

    def given(self) -> Given | None:
        found = {
            each.identifier: each.texts for each in [*(self.response_variables or []), *(self.outcome_variables or [])]
        }
        # QTI gives an item a SCORE of 0 before it is answered.
        if self.session_status in _NOT_YET_ANSWERED:
            return None
        if len(found.get("SCORE", [])) != 1 or math.isnan(score := _number(found["SCORE"][0])):
            raise Refusal(400, f"Item '{self.identifier}' needs one number as its outcome variable SCORE.")
        seconds = _seconds(found["duration"][0]) if found.get("duration") else None
        return Given(score, ",".join(found.get("RESPONSE", []))[:1000] or None, seconds)


class AssessmentResult(Message):
    item_result: list[ItemResult] | None = None


class Results(Message):
    assessment_result: AssessmentResult
    session_state: Text | None = None

    def answers(self) -> dict[str, Given]:
        answers: dict[str, Given] = {}
        for result in self.assessment_result.item_result or []:
            if (given := result.given()) and answers.setdefault(result.identifier, given)[:2] != given[:2]:
                raise Refusal(400, f"The request has two different answers to item '{result.identifier}'.")
        return answers


class NextItems(Message):
    item_identifiers: list[str]
    stage_length: int


class Progress(Message):
    """With no `nextItems`, the sitting is over."""

    session_identifier: str | None = None
    next_items: NextItems | None = None
    assessment_result: dict[str, Any] | None = None
    session_state: str


class Status(BaseModel):
    imsx_codeMajor: str = "failure"
    imsx_severity: str = "error"
    imsx_description: str


def progress(sitting: Sitting, identifier: str, turn: int, release: str) -> str:
    """The JSON of a `Progress`."""
    reply: dict[str, Any] = {"sessionState": session_state(identifier, turn)} | (
        {} if turn else {"sessionIdentifier": identifier}
    )
    if waiting := sitting.next_items():
        reply["nextItems"] = {"itemIdentifiers": waiting, "stageLength": len(waiting)}
    if turn:
        figures: dict[str, Any] = {"SCORE": sitting.scaled_score, "SCORE_STANDARD_ERROR": sitting.scaled_standard_error}
        figures |= {"ABILITY": sitting.ability, "STANDARD_ERROR": sitting.standard_error}
        if not waiting:
            figures |= {
                "PASS_PROBABILITY": sitting.pass_probability,
                "PASSED": sitting.passed,
                "STOP_REASON": sitting.stop_reason,
            }
        outcomes = [_outcome(name, value) for name, value in figures.items() if value is not None]
        result = {"identifier": release, "datestamp": datetime.now(UTC).isoformat(timespec="seconds")}
        reply["assessmentResult"] = {"testResult": result | {"outcomeVariables": outcomes}}
    return json.dumps(reply, separators=(",", ":"))


def session_state(identifier: str, turn: int) -> str:
    """The server holds the sitting, so this only says which reply a request follows."""
    return f"{identifier[:8]}-{turn}"


def describe_faults(faults: Any) -> str:
    """Of pydantic's, without the input that it would quote."""
    return " ".join(f"{'.'.join(map(str, each['loc'])):.200}: {each['msg']}.".lstrip(": ") for each in faults[:3])


def _outcome(name: str, value: float | bool | str) -> dict[str, Any]:
    kind = "boolean" if isinstance(value, bool) else "string" if isinstance(value, str) else "float"
    return {"identifier": name, "cardinality": "single", "baseType": kind, "value": [{"value": str(value).lower()}]}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _seconds(text: str) -> float | None:
    """QTI gives seconds, and some platforms an ISO 8601 duration. A time is not scored, so a bad one is left out."""
    parts = _ISO_DURATION.fullmatch(text)
    seconds = (
        sum(unit * float(part or 0) for unit, part in zip((3600, 60, 1), parts.groups(), strict=True))
        if parts
        else _number(text)
    )
    return seconds if 0 <= seconds < math.inf else None
