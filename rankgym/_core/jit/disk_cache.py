"""Compiled kernels on disk, in place of numba's own cache.

numba keeps an index beside numbered files, writes both with no lock, and trusts what it reads.
Here each kernel and signature has one file, which is written whole and carries its own checksum.
A file that fails the check is compiled again. numba's global settings are left alone.

numba's cache also goes stale when a callee or a constant in another file changes. Here a file's
name holds a hash of all that went into the machine code, taken from the functions in memory.

This module holds the private parts of numba that caching needs: a dispatcher's `_cache`, and a
compiled function's `_reduce` and `_rebuild`.
"""

import hashlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from rankgym._core.files import write_bytes

_ROOT = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rankgym")
FOLDER = Path(_ROOT, "compiled").absolute()
_PLUMBING = sorted(Path(__file__).parent.glob("*.py"))
_TOOLS = (
    sys.implementation.cache_tag,
    numba.__version__,
    np.__version__,
    [hashlib.sha256(file.read_bytes()).hexdigest() for file in _PLUMBING],
    [getattr(numba.config, name) for name in ("BOUNDSCHECK", "DEBUGINFO_DEFAULT")],
)
# For each symbol that kernels call one another by: a function and arguments that define it.
LINKS: dict[str, tuple[Callable[..., Any], tuple]] = {}


def keep_on_disk(kernel: Any) -> None:
    """Let the numba function `kernel` reuse what was compiled from the same code."""
    kernel._cache = _KernelFiles(kernel.py_func, repr(kernel.targetoptions))


class _KernelFiles(NullCache):
    def __init__(self, function: Callable[..., Any], options: str) -> None:
        self.function, self.options = function, options
        self.name = f"{function.__module__}.{function.__name__}"

    def load_overload(self, signature: tuple, context: Any) -> CompileResult | None:
        context.refresh()
        path = self._path(signature, context)
        with suppress(Exception):  # Whatever is wrong with the file, compiling again mends it.
            checksum, _, content = path.read_bytes().partition(b"\n")
            if checksum == _checksum(path, content):
                links, code = pickle.loads(content)
                for define, arguments in links:
                    define(*arguments)
                return CompileResult._rebuild(context, *pickle.loads(code))
        _explain_the_pause()
        return None

    def save_overload(self, signature: tuple, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Its code holds addresses in this process.
            return
        path, code = self._path(signature, result.target_context), dumps(result._reduce())
        links = [link for symbol, link in LINKS.items() if symbol.encode() in code]
        content = dumps((links, code))
        with suppress(OSError):
            write_bytes(path, _checksum(path, content) + b"\n" + content)

    def _path(self, signature: tuple, context: Any) -> Path:
        processor = context.codegen().magic_tuple()
        kinds = [spelled(kind) for kind in signature]
        key = repr((_code_hash(self.function), self.options, _TOOLS, processor, kinds))
        return FOLDER / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"


@cache
def _code_hash(function: Any) -> str:
    """A hash of a function's bytecode and of every global that it names, which numba freezes."""
    names = sorted(_names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    parts = (function.__code__, function.__defaults__, *used)
    return hashlib.sha256(_describe(parts, names).encode()).hexdigest()


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _describe(value: Any, names: list[str]) -> str:
    """Text that changes whenever `value` does. Of our modules, the attributes in `names` count."""
    if isinstance(value, tuple):
        return f"{type(value)}({', '.join(_describe(part, names) for part in value)})"
    if isinstance(value, CodeType):
        return _describe((value.co_code, value.co_names, value.co_varnames, value.co_consts), names)
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, value.tobytes()))
    if isinstance(value, ModuleType) and value.__name__.startswith("rankgym"):
        return _describe(tuple(vars(value).get(name) for name in names), names)
    if hasattr(value, "_field_defaults"):  # A class of named tuples.
        return repr((value, value._fields, value._field_defaults))
    if inspect.isfunction(function := inspect.unwrap(value)):  # Another kernel.
        return _code_hash(function)
    return value.__name__ if isinstance(value, ModuleType) else repr(value)


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the name too, so that one kernel's file never passes for another's."""
    return hashlib.sha256(path.name.encode() + content).hexdigest().encode()


def spelled(kind: Any) -> str:
    """A type in full: numba's own name for a named tuple leaves out its module and fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        parts = [spelled(part) for part in kind]  # type: ignore[attr-defined]
        return f"{kind.instance_class}{kind.fields}({', '.join(parts)})"  # type: ignore[attr-defined]
    return str(kind)


def check_writable() -> Path:
    """The folder of compiled kernels. Raises `OSError` if none can be kept there."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=FOLDER).close()
    return FOLDER


@cache
def _explain_the_pause() -> None:
    try:
        check_writable()
        later = "later runs skip this"
    except OSError:
        later = "set NUMBA_CACHE_DIR to keep the result"
    print(f"rankgym: compiling its solvers ({later})", file=sys.stderr, flush=True)
