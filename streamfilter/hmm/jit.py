"""Compiling kernels with numba, and caching them. Only this file uses numba's private parts."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

_is_compiling = True


def never_compile() -> None:
    """For a command that does next to no arithmetic. It takes `check` from 0.65 s to 0.2 s."""
    global _is_compiling
    _is_compiling = False


def kernel(function: Function, *, fuse: bool = False) -> Function:
    """Compile a function on first use. It may slice the arrays it is given, but allocate none."""
    if not _is_compiling:
        return function
    import numba

    config: Any = numba.config
    if config.DISABLE_JIT:
        return function
    # Without numba's runtime (`_nrt`), no slice is reference-counted, and a step takes 60 % less.
    compiled = numba.njit(error_model="numpy", forceinline=fuse, _nrt=False)(function)
    # Otherwise a callee is compiled again for each constant that it is passed, which adds a tenth.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda types, named: resolve(
        [numba.types.unliteral(kind) for kind in types], named
    )
    chosen = config.CACHE_DIR
    config.CACHE_DIR = _cache_directory(chosen)
    with suppress(RuntimeError):  # nowhere is writable, so compile at every start
        compiled.enable_caching()
    config.CACHE_DIR = chosen
    return cast(Function, compiled)


def fused_kernel(function: Function) -> Function:
    """A kernel that runs at every step, where calling it would cost as much as its work."""
    return kernel(function, fuse=True)


def inlined(function: Function) -> Function:
    """A helper of kernels that is copied into them, as only such a one may return a slice."""
    if not _is_compiling:
        return function
    import numba

    return cast(Function, numba.njit(inline="always")(function))


@cache
def _cache_directory(chosen: str) -> str:
    """Named after all kernels' source, as numba misses changes to a callee in another file."""
    package = Path(__file__).parent.parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    compiled = (
        source for source in sources if re.search(rb"@\w*kernel|@inlined|\(Record\)", source)
    )
    checksum = zlib.crc32(b"".join(compiled))
    return str(Path(chosen or package / "__pycache__") / f"kernels-{checksum:08x}")
