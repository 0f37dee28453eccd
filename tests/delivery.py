"""A delivery platform, as far as the tests and the benchmark of the service need one."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.helpers import free_port, wait_for

BASE = "/ims/cat/v1p0"
CREDENTIALS = {"UATS_CLIENT_ID": "platform", "UATS_CLIENT_SECRET": "a+secret %20"}


def results(marks, state=None, **response):
    def variable(name, value):
        return {"identifier": name, "cardinality": "single", "baseType": "float"} | value

    given = [variable(name, {"candidateResponse": {"value": [{"value": value}]}}) for name, value in response.items()]
    items = [
        {"identifier": item, "sessionStatus": "final", "responseVariables": given}
        | {"outcomeVariables": [variable("SCORE", {"value": [{"value": str(float(mark))}]})]}
        for item, mark in marks.items()
    ]
    return {"assessmentResult": {"itemResult": items}, "sessionState": state}


def waiting(reply):
    return reply.get("nextItems", {}).get("itemIdentifiers", [])


def outcomes(reply):
    return {
        each["identifier"]: each["value"][0]["value"]
        for each in reply["assessmentResult"]["testResult"]["outcomeVariables"]
    }


def sign_in(client):
    grant = client.post("/oauth/token", data={"grant_type": "client_credentials"}, auth=tuple(CREDENTIALS.values()))
    client.headers["Authorization"] = f"Bearer {grant.json()['access_token']}"
    return client


def new_section(client):
    """The address of its sessions."""
    return f"{BASE}/sections/{client.post(f'{BASE}/sections', json={}).json()['sectionIdentifier']}/sessions"


class Server:
    def __init__(self, folder, command=("-m", "uats_pipeline", "serve", "exam")):
        self.folder, self.port, self._command = folder, free_port(), command
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        with (self.folder / "served.log").open("a") as log:
            command = [sys.executable, *self._command, "--port", str(self.port)]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | CREDENTIALS, stdout=log, stderr=log
            )
        wait_for(self._is_up, 90)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return sign_in(httpx.Client(base_url=self.url, trust_env=False, timeout=60))

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "served.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False, timeout=60).is_success


@contextmanager
def serving(*arguments):
    server = Server(*arguments)
    try:
        server.start()
        yield server
    finally:
        server.kill()


class Line:
    """One kept-alive connection. It is far lighter than a client library, which would itself limit the load."""

    def __init__(self, port, token):
        self._port, self._token, self._streams = port, token, None

    async def post(self, path, body, key=""):
        """It tries again until a server replies."""
        content = json.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: {self._token}\r\nIdempotency-Key: {key}\r\n"
        request = f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()
        while True:
            try:
                reader, writer = self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                assert head[9:10] == b"2", (head, reply)
                return json.loads(reply)
            except (OSError, asyncio.IncompleteReadError):
                self.close()
                await asyncio.sleep(0.3)

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None


def survives_kills(servers, database, clients=200, kills=10):
    """Every request is sent twice at once, to each server if there are two, while they are killed in turn."""
    from uats_pipeline.serving.finished import finished_answers

    client, acknowledged, is_over = servers[0].client(), [], False
    sessions, token = new_section(client), client.headers["Authorization"]

    async def sit(number):
        lines = [Line(server.port, token) for server in (servers[0], servers[-1])]

        async def twice(*request):
            first, second = await asyncio.gather(*(line.post(*request) for line in lines))
            assert first == second
            return first

        while not is_over:
            reply = await twice(sessions, {}, f"{number} {len(acknowledged)}")
            session = reply["sessionIdentifier"]
            while items := waiting(reply):
                marks = {item: (number + len(acknowledged)) % 2 for item in items}
                reply = await twice(f"{sessions}/{session}/results", results(marks, reply["sessionState"]))
                acknowledged.extend((f"sitting-{session}", *each) for each in marks.items())
        for line in lines:
            line.close()

    async def kill():
        nonlocal is_over
        for number in range(kills):
            enough = len(acknowledged) + clients
            while len(acknowledged) < enough:
                await asyncio.sleep(0.01)
            servers[number % len(servers)].kill()
            await asyncio.to_thread(servers[number % len(servers)].start)
        is_over = True

    async def run():
        await asyncio.wait_for(asyncio.gather(kill(), *map(sit, range(clients))), 400)

    asyncio.run(run())
    stored = finished_answers(database)[["student_id", "item_id", "score"]]
    assert len(acknowledged) >= clients * kills
    assert sorted(stored.itertuples(index=False, name=None)) == sorted(acknowledged)
