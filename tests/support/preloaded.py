"""What the fork server of forked.py does once, so that no `burnbot` that it starts has to."""

import gc
from importlib import import_module

# With the libraries that burnbot imports only when it first needs them.
_MODULES = [
    "bot.cli",
    "bot.clients.alertmanager",
    "bot.serve",
    "alembic.command",
    "anthropic",
    "anyio._backends._asyncio",
    "httpcore",
    "jwt",
    "numpy.ma",
    "psycopg",
    "rich.table",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.protocols.http.auto",
]

gc.disable()
for module in _MODULES:
    import_module(module)
import_module("bot.dashboard.views.site").compile_all()
models = import_module("core.common.model").Model.__subclasses__()
for model in models:  # pydantic otherwise builds each one's validator on first use
    model.model_rebuild()
    models += model.__subclasses__()
gc.freeze()  # or a child's first collection would copy every page that it shares with the fork server
gc.enable()
