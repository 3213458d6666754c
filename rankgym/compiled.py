"""How kernels are compiled, cached and handed their data."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rankgym.kernel_cache import keep_on_disk
from rankgym.records import record

__all__ = ["compiled", "inlined", "kernel_input", "record", "unlocked"]

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from (rankgym\S*) import", re.MULTILINE)
_KERNELS = re.compile(rb"^from rankgym.compiled import", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source_hash(module: str) -> str:
    """A hash of a module of kernels, and of those that it imports.

    A kernel's machine code holds that of its callees, so a change in any of them outdates it.
    """
    path = _PACKAGE.parent.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    if module not in (__name__, record.__module__) and not _KERNELS.search(source):
        return ""
    imported = "".join(_source_hash(name.decode()) for name in _IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:16]


def compiled(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, and keep the machine code for later runs."""
    kernel = numba.njit(**_OPTIONS, **options)(function)
    keep_on_disk(kernel, _source_hash(function.__module__))
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """`compiled`, for a helper so small that calling it would cost as much as running it."""
    return compiled(function, forceinline=True)


def unlocked(function: Function) -> Function:
    """`compiled`, for a kernel that threads run side by side."""
    return compiled(function, nogil=True)


def kernel_input(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """`values` as a writable C-ordered array: any other layout would compile anew."""
    array = np.asarray(values, dtype)
    return array if array.flags.carray else np.array(array, order="C")
