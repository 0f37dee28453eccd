"""The service's routes."""

import hashlib
import re
import secrets
from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import FastAPI, Header, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from uats_pipeline.serving.clerk import Clerk
from uats_pipeline.serving.guard import TOKEN_PATH, Guard, Tokens, failure
from uats_pipeline.serving.protocol import Progress, Refusal, Results, Section, Session, Status, describe_faults

BASE = "/ims/cat/v1p0"
_IDENTIFIER = re.compile(r"[0-9a-f]{32}")
# Declared here and enforced by `Guard`, which spares each request FastAPI's dependencies.
_GUARDED: dict[str, Any] = {
    "responses": {"4XX": {"model": Status}, 503: {"model": Status}},
    "openapi_extra": {"security": [{"oauth": []}]},
}
_SCHEMES = {
    "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": TOKEN_PATH, "scopes": {}}}},
    "basic": {"type": "http", "scheme": "basic"},
}
_GRANT = {"type": "object", "properties": {"grant_type": {"enum": ["client_credentials"]}}, "required": ["grant_type"]}
_TOKEN_ROUTE = {
    "security": [{"basic": []}],
    "requestBody": {"content": {"application/x-www-form-urlencoded": {"schema": _GRANT}}},
}


def create_app(clerk: Clerk, tokens: Tokens) -> FastAPI:
    description = (
        "Adaptive tests over the REST binding of 1EdTech's Computer Adaptive Testing 1.0. It is not certified."
    )
    app = FastAPI(title="uats-pipeline", description=description, version=version("uats-pipeline"), redoc_url=None)
    app.add_middleware(Guard, tokens=tokens)
    app.exception_handler(Refusal)(lambda _, error: failure(error.status, str(error)))
    app.exception_handler(HTTPException)(lambda _, error: failure(error.status_code, error.detail, error.headers))
    app.exception_handler(RequestValidationError)(lambda _, error: failure(400, describe_faults(error.errors())))

    @app.post(f"{BASE}/sections/{{section}}/sessions/{{session}}/results", response_model=Progress, **_GUARDED)
    async def submit_results(section: str, session: str, results: Results) -> Response:
        """Store answers, and get the score so far and the next items. A repeated request gets the same reply."""
        answers, state = results.answers(), results.session_state
        return _json(await clerk.do(lambda desk: desk.answer(section, session, answers, state), _known(session)))

    @app.post(f"{BASE}/sections/{{section}}/sessions", status_code=201, response_model=Progress, **_GUARDED)
    async def create_session(
        section: str, session: Session | None = None, idempotency_key: Annotated[str | None, Header()] = None
    ) -> Response:
        """Begin a sitting on the current release. Requests with the same `Idempotency-Key` begin only one."""
        prior = {pair.key: pair.value for pair in (session.prior_data if session else None) or []}
        about, seed = (prior.get("student_id"), prior.get("group")), idempotency_key or secrets.token_hex(16)
        identifier = hashlib.sha256(repr((_known(section), seed, about)).encode()).hexdigest()[:32]
        return _json(await clerk.do(lambda desk: desk.start(section, identifier, *about), identifier), 201)

    @app.delete(f"{BASE}/sections/{{section}}/sessions/{{session}}", status_code=204, **_GUARDED)
    async def end_session(section: str, session: str) -> None:
        """Take no more answers in this sitting. Those that it has are kept."""
        await clerk.do(lambda desk: desk.end(section, session), _known(session))

    @app.post(f"{BASE}/sections", status_code=201, **_GUARDED)
    async def create_section(section: Section) -> Response:
        """Choose a test of the release. The reply has its `sectionIdentifier`."""
        return _json(await clerk.do(lambda desk: desk.create_section(section)), 201)

    @app.get(f"{BASE}/sections/{{section}}", **_GUARDED)
    async def get_section(section: str) -> Response:
        """The items that a new sitting may be asked, pretest items included, and the section as it was created."""
        return _json(await clerk.do(lambda desk: desk.describe_section(_known(section))))

    @app.delete(f"{BASE}/sections/{{section}}", status_code=204, **_GUARDED)
    async def end_section(section: str) -> None:
        """Begin no more sittings in this section."""
        await clerk.do(lambda desk: desk.end_section(_known(section)))

    @app.post(TOKEN_PATH, openapi_extra=_TOKEN_ROUTE, responses={"4XX": {"description": "An error of OAuth 2.0"}})
    async def token(request: Request) -> Response:
        """A bearer token, by OAuth 2.0 client credentials."""
        if not tokens.admits(request.headers.get("authorization", "")):
            return JSONResponse({"error": "invalid_client"}, 401, {"WWW-Authenticate": 'Basic realm="uats"'})
        if parse_qs((await request.body()).decode("latin-1")).get("grant_type") != ["client_credentials"]:
            return JSONResponse({"error": "unsupported_grant_type"}, 400)
        grant = {"access_token": tokens.issue(), "token_type": "Bearer", "expires_in": tokens.seconds}
        return JSONResponse(grant, headers={"Cache-Control": "no-store"})

    @app.get("/health", responses={503: {"model": Status}})
    async def health() -> dict[str, str]:
        """Whether the database can be written and the current release can be read."""
        await clerk.do(lambda desk: desk.current()[0])
        return {"status": "ok"}

    app.openapi()["components"]["securitySchemes"] = _SCHEMES
    return app


def _known(identifier: str) -> str:
    if not _IDENTIFIER.fullmatch(identifier):
        raise Refusal(404, "There is no such section or session.")
    return identifier


def _json(text: str, status: int = 200) -> Response:
    return Response(text, status, media_type="application/json")
