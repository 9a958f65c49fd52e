"""Most tests run a command with all of burnbot imported. A user's command starts with none of it."""

import subprocess
import sys

# Each command is imported in a fork of its own. Only libraries, which are slow to import, are shared.
SCRIPT = """
import gc, importlib, os, sys
gc.disable()
import httpx, jinja2, numpy, prometheus_client, pydantic_settings, rich, slack_sdk, sqlalchemy, yaml
import sqlalchemy.dialects.postgresql, sqlalchemy.dialects.sqlite
from bot.cli import COMMANDS

for command in COMMANDS:
    if not os.fork():
        module, name = command.split(":")
        getattr(importlib.import_module(f"bot.{module}"), name)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(f"{command} cannot be imported by itself")
"""


def test_each_command_can_be_imported_by_itself():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
