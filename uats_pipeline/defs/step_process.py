"""Loaded once by the process from which steps are forked, so that each starts warm."""

import atexit
import gc
from importlib import import_module

import dagster as dg

from uats_pipeline.defs.build import build_job

import_module("torch._dynamo")
# Building a job reads the code of every step, and Dagster imports its storage when an instance first uses it.
build_job(".", {}, "warm_up", {"simulate": {}}, "release")
with dg.DagsterInstance.ephemeral() as instance:
    instance.get_runs()
# A collection in a forked process would walk, and so copy, all that has been loaded.
gc.freeze()
# Or else triton, which torch loads, reports its frozen objects as leaks when a worker ends.
atexit.register(gc.unfreeze)
