"""Compiled kernels on disk, in place of numba's own cache.

numba keeps an index beside numbered files, writes both with no lock, and trusts what it reads.
Here each kernel and signature has one file, which is written whole and carries its own checksum.
A file that fails the check is compiled again. numba's global settings are left alone.

This module holds the private parts of numba that caching needs: a dispatcher's `_cache`, and a
compiled function's `_reduce` and `_rebuild`.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from rankgym.storage import write_bytes

_ROOT = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rankgym")
_FOLDER = Path(_ROOT, "compiled").absolute()
_TOOLS = sys.implementation.cache_tag, numba.__version__, np.__version__
# For each symbol that kernels call one another by: a function and arguments that define it.
LINKS: dict[str, tuple[Callable[..., Any], tuple]] = {}


def keep_on_disk(kernel: Any, source_hash: str) -> None:
    """Let the numba function `kernel` reuse what was compiled from the same source."""
    kernel._cache = _KernelFiles(f"{kernel.__module__}.{kernel.__name__}", source_hash)


class _KernelFiles(NullCache):
    def __init__(self, name: str, source_hash: str) -> None:
        self.name, self.source_hash = name, source_hash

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
        key = repr((self.source_hash, _TOOLS, processor, [spelled(kind) for kind in signature]))
        return _FOLDER / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"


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
    _FOLDER.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=_FOLDER).close()
    return _FOLDER


@cache
def _explain_the_pause() -> None:
    try:
        check_writable()
        later = "later runs skip this"
    except OSError:
        later = "set NUMBA_CACHE_DIR to keep the result"
    print(f"rankgym: compiling its solvers ({later})", file=sys.stderr, flush=True)
