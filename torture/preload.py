"""What the forking process does once, so that no worker has to."""

import gc
import importlib

import pydantic

for module in (
    *("torture.processes", "torture.target", "torture.worker"),
    *("filelock", "semel.store.postgres", "semel.store.sqlite"),
):
    importlib.import_module(module)
pydantic.TypeAdapter(int)  # the first one looks for plugins
gc.freeze()
