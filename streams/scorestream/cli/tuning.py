"""How a process of our own manages memory and threads. A program that imports the package keeps its own settings."""

import atexit
import ctypes
import gc
import os
import platform

# The next batch needs the same memory a moment later, so neither allocator hands it back at once. That of Polars gets
# one pool, since each thread's would keep its own peak. With one pool in glibc, librdkafka's threads wait for its lock.
_POLARS_ALLOCATOR = "narenas:1,oversize_threshold:0,dirty_decay_ms:1000,muzzy_decay_ms:0"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC_ALLOCATOR = {_M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 16 << 20}


def tune_process() -> None:
    """Call it before Polars and NumPy are imported."""
    # Imports and batches make many objects and no cycles, so collecting is in vain both while they live and at exit.
    # In return, nothing large may be left in a cycle: it could stay for thousands of requests.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # NumPy and SciPy each start a thread a core, which spins for a while. Our matrices are too small to need them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", _POLARS_ALLOCATOR)
    if platform.libc_ver()[0] == "glibc":
        for option, value in _GLIBC_ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(option, value)
