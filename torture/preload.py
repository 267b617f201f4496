"""What the forking process does once, so that no worker has to."""

import gc
import importlib

import pydantic

for module in (
    *("torture.processes", "torture.target", "torture.worker"),
    *(
        "filelock",
        "pydantic.fields",
        "semel.store.drivers.postgres.database",
        "semel.store.drivers.sqlite.database",
    ),
):
    importlib.import_module(module)
pydantic.create_model("First", number=(int, ...))  # which loads the rest, and looks for plugins
gc.freeze()
