"""Compiling kernels with numba, and caching them. Only this file uses numba's private parts."""

import re
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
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
    compile_as = partial(numba.njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
    compiled = compile_as()(function)
    callee = compile_as(forceinline=fuse, no_cpython_wrapper=True, pipeline_class=_linker())(
        function
    )
    compiled.get_overload = callee.get_overload
    # Otherwise it is compiled again for each constant that it is passed, which adds a tenth.
    compiled.get_call_template = lambda types, named: callee.get_call_template(
        [numba.types.unliteral(kind) for kind in types], named
    )
    chosen = config.CACHE_DIR
    config.CACHE_DIR = _cache_directory(chosen, is_checked=bool(config.BOUNDSCHECK))
    with suppress(RuntimeError):  # nowhere is writable, so compile at every start
        compiled.enable_caching()
        # Loading would first import all that compiling needs, and scipy: 0.3 s and 50 MB.
        compiled._cache.load_overload = partial(_load_plainly, compiled._cache)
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


def pinned(function: Function) -> Function:
    """A kernel whose arguments always have the types, and the layouts, of its first call.

    Looking those up is half of what a lone message costs. With bounds checks on, they are checked.
    """
    if not hasattr(function, "compile"):
        return function
    import numba

    dispatcher: Any = function
    config: Any = numba.config
    typeof: Any = numba.typeof
    entry, first_types = None, None

    def call(*arguments: Any) -> Any:
        nonlocal entry, first_types
        if entry is None:
            entry = dispatcher.compile(first_types := tuple(map(typeof, arguments)))
        elif config.BOUNDSCHECK:
            assert tuple(map(typeof, arguments)) == first_types
        return entry(*arguments)

    return cast(Function, call)


def _load_plainly(kernels: Any, signature: Any, target: Any) -> Any:
    with kernels._guard_against_spurious_io_errors():
        return kernels._load_overload(signature, target)


@cache
def _linker() -> type:
    """Compiles a kernel only as far as its callers need, which halves the first start.

    numba would optimise each callee and make machine code of it, and then again inside its caller.
    """
    from numba.core.compiler import Compiler

    class Linker(Compiler):  # type: ignore[misc]
        def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
            library, target = target.codegen().create_library("callee"), target.subtarget()
            library._optimize_final_module = lambda: None
            library._finalize_final_module = lambda: setattr(library, "_finalized", True)
            target.get_executable = lambda *_: [].append  # any new built-in will do as its key
            super().__init__(typing, target, library, *rest)

    return Linker


@cache
def _cache_directory(chosen: str, *, is_checked: bool) -> str:
    """Named after all kernels' source, as numba misses changes to a callee in another file."""
    package = Path(__file__).parent.parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    compiled = (
        source for source in sources if re.search(rb"@\w*kernel|@inlined|\(Record\)", source)
    )
    name = f"kernels-{zlib.crc32(b''.join(compiled), is_checked):08x}"
    installed = package / "__pycache__" / name
    directory = Path(chosen, name) if chosen else installed
    if not directory.exists():  # numba reads no cache that it cannot write, as in a container
        with suppress(OSError):
            shutil.copytree(installed, directory, copy_function=shutil.copyfile)
    return str(directory)
