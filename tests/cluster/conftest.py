"""Real Redis, Postgres and an S3 server, on loopback. UATS_SERVICES names their folder, if they are not on PATH."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import psycopg2
import pytest
import s3fs

from tests.helpers import free_port, wait_for

HOST = "127.0.0.1"


def program(name):
    found = shutil.which(name, path=os.environ.get("UATS_SERVICES"))
    assert found, f"{name} is not installed. docs/operations.md says how to get it."
    return found


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            member.kill()
    process.wait()


@pytest.fixture
def cluster(services, tmp_path, monkeypatch):
    """Sets the environment. Gives a function that starts a command, whose output is added to printed.txt."""
    for name, value in services[0].items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        printed = stack.enter_context((tmp_path / "printed.txt").open("w"))

        def start(*arguments, module="uats_pipeline"):
            command = [sys.executable, "-m", module, *arguments]
            process = psutil.Popen(command, cwd=tmp_path, stdout=printed, stderr=subprocess.STDOUT)
            stack.callback(kill_family, process)
            return process

        yield start


@pytest.fixture
def tls_redis(tmp_path):
    """The port of a Redis that speaks only TLS, and its certificate, which no authority has signed."""
    port, key, certificate = free_port(), tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=uats -addext subjectAltName=IP:{HOST}".split()
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = f"--bind {HOST} --port 0 --tls-port {port} --tls-auth-clients no".split()
    command = [program("redis-server"), *options, "--tls-cert-file", certificate, "--tls-key-file", key, "--save", ""]
    server = psutil.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: socket.create_connection((HOST, port)).close() is None, 60)
        yield port, certificate
    finally:
        kill_family(server)


@pytest.fixture(scope="session")
def services():
    """The environment that a cluster needs, and the secret that is in each of its credentials."""
    secret, (redis, postgres, s3) = secrets.token_hex(8), (free_port() for _ in range(3))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(*command, **options):
            process = psutil.Popen(
                list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
            )
            stack.callback(kill_family, process)

        # Postgres refuses to run as root.
        owner = {"user": "nobody"} if os.geteuid() == 0 else {}
        if owner:
            shutil.chown(folder, **owner)
        (folder / "password").write_text(secret)
        initialise = [
            program("initdb"),
            "-D",
            "pg",
            "-U",
            "uats",
            "-A",
            "password",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(initialise, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)
        start(program("postgres"), "-D", "pg", "-h", HOST, "-p", postgres, "-k", folder, "-F", **owner)
        start(program("redis-server"), "--bind", HOST, "--port", redis, "--requirepass", secret, "--save", "")

        identity = {"name": "uats", "credentials": [{"accessKey": "uats", "secretKey": secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        flags = ports | {"s3.port": s3, "ip": HOST, "ip.bind": HOST, "dir": folder, "s3.config": "s3.json"}
        flags |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "s3.port.iceberg": 0}
        start(program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items()))

        database = f"uats:{secret}@{HOST}:{postgres}/postgres"
        for port in (redis, postgres, s3):
            wait_for(lambda port=port: socket.create_connection((HOST, port)).close() is None, 60)
        psycopg2.connect(f"postgresql://{database}").close()
        s3fs.S3FileSystem(key="uats", secret=secret, endpoint_url=f"http://{HOST}:{s3}").mkdir("uats")
        yield (
            {
                "UATS_REDIS_URL": f"redis://:{secret}@{HOST}:{redis}/0",
                "UATS_POSTGRES_URL": f"postgresql+psycopg2://{database}",
                "AWS_ACCESS_KEY_ID": "uats",
                "AWS_SECRET_ACCESS_KEY": secret,
                "AWS_ENDPOINT_URL": f"http://{HOST}:{s3}",
                "AWS_EC2_METADATA_DISABLED": "true",
            },
            secret,
        )
