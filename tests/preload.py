"""The slow imports of the program, which the fork server makes once for all the processes that it starts."""

import gc
from importlib import import_module

MODULES = (
    "gradio",
    "openai",
    "sqlite_utils",
    "playground.ui.forms.blocks",
    "playground.ui.server",
    "tests.support",
)

gc.disable()
for name in MODULES:
    import_module(name)
gc.freeze()
gc.enable()
