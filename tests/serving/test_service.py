import base64
import json
import shutil
import time
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from tests.delivery import BASE, CREDENTIALS, new_section, outcomes, results, sign_in, waiting
from tests.helpers import CHECKOUT
from uats_pipeline import load_release
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.serving.app import create_app
from uats_pipeline.serving.clerk import Clerk
from uats_pipeline.serving.database import Database
from uats_pipeline.serving.desk import Desk
from uats_pipeline.serving.finished import finished_answers
from uats_pipeline.serving.guard import MOST_BYTES, Tokens

STORED = CHECKOUT / "tests/fixtures/format_3"


def client_of(folder):
    """As a server that has just started, with nothing in memory."""
    engine, key = Database(folder, "exam", None).open()
    return sign_in(
        TestClient(create_app(Clerk(Desk(Shelf(STORED), "exam"), engine), Tokens(*CREDENTIALS.values(), key, 60)))
    )


@pytest.fixture
def client(tmp_path):
    return client_of(tmp_path)


def begin(client, sessions=None, **body):
    sessions = sessions or new_section(client)
    reply = client.post(sessions, json=body).json()
    return f"{sessions}/{reply['sessionIdentifier']}/results", reply


@pytest.mark.parametrize("test", ["cat", "testlets", "mst", "1x8"])
def test_a_sitting_is_the_same_as_in_python_though_the_server_restarts(client, tmp_path, test):
    encoded = base64.b64encode(json.dumps({"test": test}).encode()).decode()
    section = client.post(f"{BASE}/sections", json={"sectionConfiguration": encoded}).json()["sectionIdentifier"]
    path, reply = begin(
        client, f"{BASE}/sections/{section}/sessions", priorData=[{"key": "student_id", "value": "ann"}]
    )
    sitting = load_release(STORED).start(test=test, student="ann")
    while items := waiting(reply):
        assert items == sitting.next_items()
        sitting.answer(items[-1], score=(mark := len(sitting.answers) % 3 > 0) * 1.0)
        client = client_of(tmp_path) if len(sitting.answers) % 4 == 0 else client
        reply = client.post(
            path, json=results({items[-1]: mark}, reply["sessionState"], RESPONSE="B", duration="PT1M2.5S")
        ).json()
    found, stored = outcomes(reply), finished_answers(Database(tmp_path, "exam", None))
    assert sitting.finished and found["PASSED"] == str(sitting.passed).lower()
    assert (float(found["SCORE"]), float(found["STANDARD_ERROR"])) == (sitting.scaled_score, sitting.standard_error)
    assert stored["item_id"].tolist() == sitting.responses["item_id"].tolist()
    assert set(zip(stored["option"], stored["response_time_s"], strict=True)) == {("B", 62.5)}
    assert set(stored["item_id"]) <= set(client.get(f"{BASE}/sections/{section}").json()["items"]["itemIdentifiers"])


def test_an_answer_counts_once_and_cannot_be_changed_or_rewound(client):
    path, start = begin(client)
    first = results({waiting(start)[0]: 1}, start["sessionState"])
    second = client.post(path, json=first).json()
    both = {waiting(start)[0]: 1, waiting(second)[0]: 0}
    assert client.post(path, json=results(both, start["sessionState"])).status_code == 409
    assert client.post(path, json=results({waiting(second)[0]: 99}, second["sessionState"])).status_code == 400
    third = client.post(path, json=results(both, second["sessionState"])).json()
    assert client.post(path, json=first).json() == second
    for marks in ({waiting(start)[0]: 0}, {"never asked": 1}):
        refusal = client.post(path, json=results(marks, third["sessionState"]))
        assert (refusal.status_code, refusal.json()["imsx_codeMajor"]) == (409, "failure")
    assert client.post(path, json=results({})).json() == third
    assert client.delete(path.removesuffix("/results")).status_code == 204
    assert client.post(path, json=results({waiting(third)[0]: 1})).status_code == 404


def test_a_missing_wrong_or_expired_token_is_refused_on_every_route(client, tmp_path, monkeypatch):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [
        (method, path.format(section="0" * 32, session="0" * 32))
        for path in paths
        for method in paths[path]
        if BASE in path
    ]
    tokens = Tokens(*CREDENTIALS.values(), Database(tmp_path, "exam", None).open()[1], 60)
    assert len(routes) == 6 and tokens.accepts(f"Bearer {tokens.issue()}".encode())
    with monkeypatch.context() as earlier:
        then = time.time() - 62
        earlier.setattr(time, "time", lambda: then)
        expired = tokens.issue()
    for token in ("", "Bearer x", f"Bearer {replace(tokens, secret='other').issue()}", f"Bearer {expired}"):
        client.headers["Authorization"] = token
        assert {client.request(*route).status_code for route in routes} == {401}
        assert {client.get(path).status_code for path in ("/health", "/docs")} == {200}
    assert (
        client.post("/oauth/token", data={"grant_type": "client_credentials"}, auth=("platform", "")).status_code == 401
    )


@pytest.mark.parametrize(
    ("body", "status"),
    [(b" " * MOST_BYTES + b"{}", 413), (b'{"a":' * 33 + b"1" + b"}" * 33, 400), (b'{"a":"' + b"[" * 99 + b'"}', 201)],
    ids=["long", "deep", "text"],
)
def test_a_body_is_limited_in_size_and_depth(client, body, status):
    assert (
        client.post(f"{BASE}/sections", content=body, headers={"Content-Type": "application/json"}).status_code
        == status
    )


def test_a_database_of_format_1_opens_and_its_sitting_goes_on(tmp_path):
    shutil.copytree(STORED / "served", tmp_path / "sittings")
    under_way = json.loads((STORED / "served/under_way.json").read_text())
    client, reply = client_of(tmp_path), under_way["reply"]
    assert finished_answers(Database(tmp_path, "exam", None))["student_id"].nunique() == 1
    while items := waiting(reply):
        reply = client.post(under_way["path"], json=results(dict.fromkeys(items, 1), reply["sessionState"])).json()
    assert finished_answers(Database(tmp_path, "exam", None))["student_id"].nunique() == 2
