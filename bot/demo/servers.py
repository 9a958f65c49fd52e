"""Run a real Prometheus or Alertmanager on loopback for as long as a `with` block lasts."""

import json
import random
import shutil
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from core.common.errors import Refused

INSTALL = (
    "Install Prometheus and Alertmanager: `apt install prometheus prometheus-alertmanager`, or unpack the "
    "releases from https://prometheus.io/download/ and put them on PATH."
)


def program(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise Refused(f"{names[0]} is not on PATH. {INSTALL}")


def free_port() -> int:
    """Below those that the system hands out, or another process could get it while the server starts."""
    for port in random.SystemRandom().sample(range(12_000, 32_000), 50):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise Refused("No port on 127.0.0.1 is free.")


def loopback_client(**options: Any) -> httpx.Client:
    """For plain HTTP: it uses no proxy, and loads no certificate authorities, which takes 25 ms."""
    return httpx.Client(trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)


def prometheus(home: Path, *flags: str, config: dict[str, Any] | None = None) -> AbstractContextManager[str]:
    """Its head block is wide enough to take months of history by remote write."""
    return _from_config(
        program("prometheus"),
        home / "prometheus.json",
        config or {},
        f"--storage.tsdb.path={home / 'prometheus'}",
        "--storage.tsdb.retention.time=10y",
        "--storage.tsdb.min-block-duration=400d",
        "--storage.tsdb.max-block-duration=400d",
        "--web.enable-remote-write-receiver",
        "--web.enable-admin-api",
        "--web.enable-lifecycle",
        *flags,
    )


def alertmanager(home: Path, config: dict[str, Any]) -> AbstractContextManager[str]:
    return _from_config(
        program("alertmanager", "prometheus-alertmanager"),
        home / "alertmanager.json",
        config,
        f"--storage.path={home / 'alertmanager'}",
        "--cluster.listen-address=",
    )


def _from_config(binary: str, file: Path, config: dict[str, Any], *flags: str) -> AbstractContextManager[str]:
    file.write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [binary, f"--config.file={file}", f"--web.listen-address={address}", *flags]
    return running(command, f"http://{address}", "/-/ready", file.with_suffix(".log"))


@contextmanager
def running(command: list[str], url: str, ready_path: str, log: Path) -> Iterator[str]:
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            with loopback_client() as client:
                while not _ready(client, url + ready_path):
                    if server.poll() is not None:
                        raise Refused(f"{command[0]} did not start: {log.read_text()[-1000:]}")
                    time.sleep(0.05)
            yield url
        finally:
            server.terminate()


def _ready(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
