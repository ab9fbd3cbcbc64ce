"""What the server of `forked.py` does once, and each command that is forked from it is then spared."""

import gc
from importlib import import_module

from scorestream import features
from scorestream.cli.main import tune_process

_LIBRARIES = """
    alembic.command faust.agents faust.transport.drivers.aiokafka faust.web.drivers.aiohttp
    sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite uvicorn
"""
_OURS = """
    connectors.files.sending model.definitions.load model.expressions.sql runtime.operations.load runtime.run
    runtime.stages storage.postgresql web.app
"""

tune_process()
for name in [*_LIBRARIES.split(), *(f"scorestream.{name}" for name in _OURS.split())]:
    import_module(name)
for name in [*features.modules("agent"), *features.modules("routes"), *features.modules("pages")]:
    import_module(name)
gc.freeze()
