"""Who may call, and how much they may send. Both are settled before a route sees a request."""

import base64
import hmac
import re
import time
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import unquote_plus

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from uats_pipeline.serving.protocol import Status

MOST_BYTES, MOST_DEPTH = 2**20, 32
TOKEN_PATH = "/oauth/token"
_OPEN_PATHS = ("/health", "/docs", "/openapi.json", TOKEN_PATH)
_TOKEN = re.compile(rb"(?i:bearer) (\d{1,12})\.([0-9a-f]{64})")
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[^"\[\]{}]+', re.DOTALL)


@dataclass(frozen=True)
class Tokens:
    """A token is its signed expiry, so every server of one database accepts it, until the credentials change."""

    client_id: str
    secret: str = field(repr=False)
    signing_key: bytes = field(repr=False)
    seconds: int

    def admits(self, basic: str) -> bool:
        """From an Authorization header. OAuth form-encodes both parts, and many clients do not."""
        scheme, _, encoded = basic.partition(" ")
        try:
            given = base64.b64decode(encoded).decode()
        except ValueError:
            return False
        wanted = f"{self.client_id}:{self.secret}".encode()
        return scheme.lower() == "basic" and any(
            hmac.compare_digest(each.encode(), wanted) for each in (given, unquote_plus(given))
        )

    def issue(self) -> str:
        expiry = int(time.time()) + 1 + self.seconds
        return f"{expiry}.{self._signature(expiry)}"

    def accepts(self, bearer: bytes) -> bool:
        if not (token := _TOKEN.fullmatch(bearer)) or int(token[1]) <= time.time():
            return False
        return hmac.compare_digest(token[2].decode(), self._signature(int(token[1])))

    def _signature(self, expiry: int) -> str:
        return hmac.digest(self.signing_key, f"{expiry}:{self.client_id}:{self.secret}".encode(), "sha256").hex()


def failure(status: int, description: str, headers: dict[str, str] | None = None) -> Response:
    printable = description.encode(errors="replace").decode()
    return Response(Status(imsx_description=printable).model_dump_json(), status, headers, "application/json")


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if scope["path"] not in _OPEN_PATHS and not self._tokens.accepts(
            dict(scope["headers"]).get(b"authorization", b"")
        ):
            refusal = failure(
                401, f"A valid bearer token is needed. Get one from {TOKEN_PATH}.", {"WWW-Authenticate": "Bearer"}
            )
            return await refusal(scope, receive, send)
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            if len(body) > MOST_BYTES:
                return await failure(413, f"A body may have up to {MOST_BYTES:,} bytes.")(scope, receive, send)
            if not message.get("more_body"):
                break
        if _depth(body) > MOST_DEPTH:
            return await failure(400, f"JSON may be nested up to {MOST_DEPTH} deep.")(scope, receive, send)
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)


def _depth(body: bytearray) -> int:
    """Or a bound on it, where that is within the limit."""
    if (openings := body.count(b"[") + body.count(b"{")) <= MOST_DEPTH:
        return openings
    return max(accumulate(1 if each in b"[{" else -1 for each in _ALL_BUT_BRACKETS.sub(b"", body)), default=0)
