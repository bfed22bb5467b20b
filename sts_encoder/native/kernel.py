"""Loads the build of a C kernel that suits this processor, and calls it without the GIL."""

import ctypes
import functools
import os
from collections.abc import Callable
from importlib import resources

import numpy as np
import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder
from sts_encoder.native import compiler

Argument = np.ndarray | np.integer | np.floating | int | float | None


class Kernel:
    """The functions of one C file, such as `Kernel("encoder/gru").encode(...)`.

    Arrays are passed as pointers, integers as `int64_t`, floats as `double` and None as NULL.
    Every function returns `int64_t`, and -1 means that it ran out of memory.
    """

    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, *arguments: Argument) -> int:
        function = getattr(_library(self._source, variant()), name)
        function.restype = ctypes.c_int64
        result: int = function(*map(_to_c, arguments))
        if result == -1:
            raise MemoryError(f"{self._source}: {name} could not allocate its buffers")
        return result


def string_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 bytes and the `len(texts) + 1` int64 offsets into them, without copying the bytes."""
    if not pa.types.is_large_string(texts.type):
        texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    if len(texts) == 0:
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    return (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8),
    )


def variant() -> str:
    """The build in use: the fastest that the processor runs, unless `STS_KERNEL` names another."""
    wanted = os.environ.get("STS_KERNEL")
    if wanted and wanted not in runnable_variants():
        raise InputError(f"STS_KERNEL is {wanted!r}; this processor runs {' or '.join(runnable_variants())}")
    return wanted or runnable_variants()[-1]


@functools.cache
def runnable_variants() -> tuple[str, ...]:
    return ("portable", "avx2") if _library("native/cpu", "portable").has_avx2() else ("portable",)


@functools.cache
def _library(source: str, build: str) -> ctypes.CDLL:
    package = resources.files("sts_encoder")
    sources = compiler.read_sources(package, source)
    name = compiler.library_name(source, build, sources)
    prebuilt = package.joinpath("native", "lib", name)
    if prebuilt.is_file():
        # as_file copies the library out when the package was shipped as a zip, as on Spark.
        with resources.as_file(prebuilt) as path:
            return ctypes.CDLL(str(path))
    cached = cache_folder() / "kernels" / name
    if not cached.exists():
        compiler.compile_library(sources, build, cached)
    return ctypes.CDLL(str(cached))


def _to_c(value: Argument) -> ctypes.c_void_p | ctypes.c_int64 | ctypes.c_double:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("kernels take contiguous arrays")
        return ctypes.c_void_p(value.ctypes.data)
    if value is None:
        return ctypes.c_void_p()
    if isinstance(value, float | np.floating):
        return ctypes.c_double(float(value))
    return ctypes.c_int64(int(value))
