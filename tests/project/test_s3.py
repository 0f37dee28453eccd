"""S3 and an instance's metadata service, played by one small server on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import s3fs

from tests.helpers import declare, free_port, uats
from uats_pipeline import UatsError, load_release
from uats_pipeline.base.files import location

ROLE = {"AccessKeyId": "known", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"}


class Handler(BaseHTTPRequestHandler):
    """The key `known` may read the bucket `uats`, which holds one file, and may write nothing."""

    protocol_version = "HTTP/1.1"  # an upload waits to be told to continue

    def do_GET(self):
        status, body = self.answer()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body.encode())

    do_HEAD = do_PUT = do_GET

    def answer(self):
        if self.path.startswith("/latest/"):
            return 200, json.dumps(ROLE) if self.path.endswith("/role") else "role"
        for is_fault, status, code in [
            ("Credential=known/" not in self.headers["Authorization"], 403, "InvalidAccessKeyId"),
            (not self.path.startswith("/uats"), 404, "NoSuchBucket"),
            (self.command == "PUT", 403, "AccessDenied"),
            ("list-type" not in self.path and self.path != "/uats/note", 404, "NoSuchKey"),
        ]:
            if is_fault:
                return status, f"<Error><Code>{code}</Code><Message>No</Message></Error>"
        return 200, "<ListBucketResult/>" if "list-type" in self.path else "hello"


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
            monkeypatch.delenv(name)
        for name, value in {
            "HOME": str(tmp_path),
            "AWS_ENDPOINT_URL": url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield
        s3fs.S3FileSystem.clear_instance_cache()
        server.shutdown()


def sign_in(monkeypatch, key="known"):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")


def test_the_default_profile_is_used(write):
    write(".aws/credentials", "[default]\naws_access_key_id = known\naws_secret_access_key = s\n")
    assert (location("s3://uats") / "note").read_bytes() == b"hello"


def test_an_instances_role_is_used(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert (location("s3://uats") / "note").read_bytes() == b"hello"


@pytest.mark.parametrize(
    ("environment", "bucket", "message"),
    [
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}"}, "uats", "does not answer.*AWS_ENDPOINT_URL"),
        ({"AWS_ACCESS_KEY_ID": "other"}, "uats", "credentials were refused"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "uats", "no usable AWS credentials"),
        ({"AWS_PROFILE": "gone"}, "uats", "no usable AWS credentials"),
        ({}, "gone", "s3://gone/exam: the bucket does not exist"),
        ({}, "key:secret@uats", "^Give s3://BUCKET/FOLDER"),
    ],
)
def test_loading_a_release_names_the_fault(monkeypatch, environment, bucket, message):
    sign_in(monkeypatch)
    for name, value in environment.items():
        monkeypatch.setenv(name, value.format(port=free_port()))
    with pytest.raises(UatsError, match=message):
        load_release(f"s3://{bucket}/exam")


def test_credentials_that_are_set_after_a_failure_are_used(monkeypatch):
    with pytest.raises(UatsError, match="no usable AWS credentials"):
        location("s3://uats")
    sign_in(monkeypatch)
    assert (location("s3://uats") / "note").read_bytes() == b"hello"


@pytest.mark.slow
def test_a_command_names_the_fault_in_one_line_at_the_start_or_within_a_step(tmp_path, small_log, monkeypatch):
    declare(tmp_path, small_log)
    (tmp_path / "resources/local.yaml").write_text("storage: {root: s3://uats/output}")
    sign_in(monkeypatch)
    (message,) = uats("run", "exam", "--until", "responses", cwd=tmp_path).stderr.splitlines()
    assert "credentials were refused" in message
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    (message,) = uats("releases", "exam", cwd=tmp_path).stderr.splitlines()
    assert "s3://uats/output: the server does not answer" in message
