"""`uats serve`."""

import gc
import os
import secrets
import socket

import torch
import uvicorn

from uats_pipeline.commands.terminal import say
from uats_pipeline.errors import UatsError
from uats_pipeline.project.folder import Project
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.serving.app import BASE, create_app
from uats_pipeline.serving.clerk import Clerk
from uats_pipeline.serving.database import Database
from uats_pipeline.serving.desk import Desk
from uats_pipeline.serving.guard import Tokens
from uats_pipeline.serving.protocol import Refusal

_CREDENTIALS = ("UATS_CLIENT_ID", "UATS_CLIENT_SECRET")


def serve(project: Project, name: str, host: str, port: int, token_seconds: int, resources: str) -> None:
    # One sitting's tensors are too small to gain from a second thread.
    torch.set_num_threads(1)
    desk = Desk(Shelf(project.stored(name, resources).folder), name)
    try:
        current, release = desk.current()
    except Refusal as refusal:
        raise UatsError(str(refusal.__cause__)) from None
    release.start().next_items()
    given = [os.environ.get(each, "") for each in _CREDENTIALS]
    if any(given) and not all(given):
        raise UatsError(f"Set both {' and '.join(_CREDENTIALS)}, or neither.")
    is_declared = name in project.dataset_names()
    database = project.dataset(name).database if is_declared else Database(project.folder, name, None)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise UatsError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from None
    (engine, key), credentials = database.open(), given if all(given) else ["uats", secrets.token_urlsafe(24)]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    say(f"Serving {name}, release {current}, at {address}{BASE} (Ctrl+C stops it)\n  Docs: {address}/docs")
    if not all(given):
        say("  No credentials are set, so these were made for this start:")
        for variable, value in zip(_CREDENTIALS, credentials, strict=True):
            say(f"  {variable}={value}")
    app = create_app(Clerk(desk, engine), Tokens(credentials[0], credentials[1], key, token_seconds))
    # A full collection would otherwise walk all of torch, and stall every sitting.
    gc.freeze()
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, server_header=False, ws="none", timeout_keep_alive=75
    )
    uvicorn.Server(config).run([listener])
