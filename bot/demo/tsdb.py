"""Load samples into a running Prometheus by remote write."""

from collections.abc import Iterable
from typing import Any

import cramjam
import httpx
import numpy as np
from numpy.typing import NDArray

from bot.demo.servers import loopback_client
from core.common.model import Labels

Series = tuple[Labels, NDArray[Any], NDArray[Any]]  # labels with __name__, epoch seconds, values
_HEADERS = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
_BATCH_BYTES = 8_000_000


def write(url: str, series: Iterable[Series]) -> None:
    with loopback_client(base_url=url, timeout=600, headers=_HEADERS) as client:
        batch = bytearray()
        for labels, times, values in series:
            batch += _field(1, _encode(labels, times, values))
            if len(batch) > _BATCH_BYTES:
                _send(client, batch)
                batch.clear()
        _send(client, batch)


def _send(client: httpx.Client, batch: bytearray) -> None:
    client.post("/api/v1/write", content=bytes(cramjam.snappy.compress_raw(batch))).raise_for_status()


def _field(number: int, body: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes(head) + bytes([size]) + body


def _encode(labels: Labels, seconds: NDArray[Any], values: NDArray[Any]) -> bytes:
    """A protobuf TimeSeries. Each sample is 18 bytes, so numpy can encode them all at once."""
    pairs = (_field(1, name.encode()) + _field(2, value.encode()) for name, value in sorted(labels.items()))
    millis = np.round(np.asarray(seconds) * 1000).astype(np.int64)
    samples = np.empty((len(values), 18), np.uint8)
    samples[:, :3] = (0x12, 16, 0x09)
    samples[:, 3:11] = np.array(values, "<f8").view(np.uint8).reshape(-1, 8)
    samples[:, 11] = 0x10
    samples[:, 12:] = millis[:, None] >> (7 * np.arange(6)) & 127
    samples[:, 12:17] |= 128
    return b"".join(_field(1, pair) for pair in pairs) + samples.tobytes()
