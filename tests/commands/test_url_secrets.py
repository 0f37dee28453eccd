import base64
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers import free_port, uats
from uats_pipeline.project.folder import Project
from uats_pipeline.project.settings.declaration import declare

SECRET = "open5esame"
LOGIN, QUERY = f"ann:{SECRET}", f"X-Amz-Signature={SECRET}"


@pytest.fixture
def host(tmp_path_factory):
    """Of a server that gives a log and an item table, for the login or the query."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "log.csv").write_text("student,item,correct\nann,q1,1\nbob,q1,0\n")
    (folder / "items.csv").write_text("item,skill\nq1,adding\n")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            has_login = self.headers["Authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
            super().do_GET() if has_login or self.path.endswith(QUERY) else self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def holders(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_run_keeps_no_secret_of_its_urls_and_says_what_to_set_for_the_next(host, tmp_path, monkeypatch):
    urls = [f"http://{LOGIN}@{host}/log.csv", "--items", f"http://{host}/items.csv?{QUERY}"]
    first = uats("run", *urls, "--until", "responses", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert holders(tmp_path) == []
    assert SECRET not in first.stdout
    login, query = re.findall(r"(UATS_\w+) to ", first.stdout)
    monkeypatch.setenv(login, LOGIN)
    assert f"Set the environment variable {query}" in uats("run", "log", "--until", "responses", cwd=tmp_path).stderr
    monkeypatch.setenv(query, QUERY)
    assert uats("run", "log", "--until", "responses", cwd=tmp_path).returncode == 0
    assert holders(tmp_path) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["ftp://{login}@{host}/log.csv"],
        ["demo", "--set", "https://{login}@{host}/log.csv"],
        ["http://{host}/log.csv?{query}"],
        ["http://{login}€@{host}/log.csv"],
        ["demo", "--set", "items=s3://{login}@bucket/items.csv"],
    ],
)
def test_a_failure_repeats_no_secret(tmp_path, arguments):
    values = {"login": LOGIN, "query": QUERY, "host": f"127.0.0.1:{free_port()}"}
    result = uats("run", *(argument.format(**values) for argument in arguments), "--until", "responses", cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert SECRET not in result.stdout + result.stderr
    assert holders(tmp_path) == []


def saved(folder, url, *assignments):
    declaration = declare(Project(folder), [url], None, None, None, list(assignments))
    declaration.save()
    return declaration.path.stem, declaration.path.read_text()


@pytest.mark.parametrize(
    "url",
    ["https://{}@a.test/x", "https://ann:p@{}@a.test/x", "https://a.test/x?format=csv&t={}", "http://a.test/x?{}"],
)
@pytest.mark.parametrize("key", ["source", "items"])
def test_no_secret_is_saved_from_a_setting(tmp_path, url, key):
    _, text = saved(tmp_path, "https://a.test/log.csv", f"{key}={url.format(SECRET)}")
    assert SECRET not in text
    assert "a.test/x" in text


def test_urls_that_differ_only_in_their_secrets_get_a_variable_each(tmp_path):
    _, text = saved(tmp_path, "https://a.test/get?key=one", "items=https://a.test/get?key=two")
    assert len(set(re.findall(r"UATS_QUERY_\w+", text))) == 2


def test_a_dataset_is_known_by_its_url_apart_from_the_secrets(write, tmp_path):
    url = "https://a.test/log.csv?term={}&token={}"
    write("assets/log.yaml", f"source: {url.format('spring', SECRET)}\nsha256: {'a' * 64}\n")
    name, text = saved(tmp_path, url.format("spring", SECRET))
    assert (name, SECRET in text, "sha256" in text) == ("log", False, True)
    assert saved(tmp_path, url.format("spring", "renewed")) == (name, text)
    assert saved(tmp_path, url.format("autumn", SECRET))[0] == "log_2"
    assert "export?format=csv&gid=0" in saved(tmp_path, "https://a.test/export?format=csv&gid=0")[1]
