"""Interpreter settings that save 70 MB in a storm of 200 services. `make load` measures memory."""

import ctypes
import gc
import platform
import sys

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def before_threads() -> None:
    if _GLIBC:
        # An arena for each thread kept 30 MB of freed memory, and the GIL lets only one allocate anyway.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def once_started() -> None:
    sys.setswitchinterval(0.001)  # a request gets its turn sooner while a triage is computing
    gc.collect()
    gc.freeze()  # what has been imported stays, so no collection needs to walk it again
    gc.set_threshold(10_000, 2, 2)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
