"""The decorators that make kernels: functions that numba compiles.

With `NUMBA_DISABLE_JIT=1` they leave each function as plain Python.
"""

import gc
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import ArrayLike, DTypeLike

from rankgym._core.jit.disk_cache import keep_on_disk
from rankgym._core.jit.linking import link_calls
from rankgym._core.jit.records import Record, only_read, record

__all__ = [
    "Record",
    "compiled",
    "fixed_to",
    "formula",
    "inlined",
    "kernel_input",
    "linked",
    "only_read",
    "record",
    "unlocked",
]

Function = TypeVar("Function", bound=Callable[..., Any])
_AS_PYTHON = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


def compiled(function: Function) -> Function:
    """A kernel that Python calls. It is compiled on its first call, and kept for later runs."""
    return _kernel(function)


def unlocked(function: Function) -> Function:
    """`compiled`, for a kernel that releases the GIL so that threads can run it side by side."""
    return _kernel(function, nogil=True)


def inlined(function: Function) -> Function:
    """A small helper of kernels, whose code becomes part of theirs."""
    return _inline_as(_helper(function), function)


def formula(function: Function) -> Function:
    """An `inlined` helper on numbers, which Python runs as it is, so on NumPy arrays too."""
    return _inline_as(function, function)


def linked(function: Function) -> Function:
    """A large helper of kernels, whose code stays apart from theirs, which compiles sooner."""
    helper = _helper(function)
    if not _AS_PYTHON:
        link_calls(helper, _kernel(function, no_cpython_wrapper=True))
    return helper


def fixed_to(kernel: Function, *examples: Any) -> Function:
    """`kernel` for arguments of just these types. It does not check them, which saves 0.4 us."""
    return kernel if _AS_PYTHON else cast(Any, kernel).compile(tuple(map(numba.typeof, examples)))


def kernel_input(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """`values` as a writable C-ordered array: any other layout would compile anew."""
    array = np.asarray(values, dtype)
    return array if array.flags.carray else np.array(array, order="C")


def _kernel(function: Function, **options: Any) -> Function:
    if _AS_PYTHON:  # Compiled code overflows and makes NaN without a warning.
        return np.errstate(all="ignore")(function)
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = numba.njit(**options)(function)
    keep_on_disk(kernel)
    return cast(Function, kernel)


def _inline_as(helper: Any, function: Function) -> Function:
    """Where kernels call `helper`, let them take in the code of `function`."""
    if not _AS_PYTHON:
        kernel = _kernel(function, forceinline=True, no_cpython_wrapper=True)
        vars(helper).update(kernel=kernel, _numba_type_=numba.typeof(kernel))
    return cast(Function, helper)


def _helper(function: Function) -> Function:
    """A way in from Python takes long to compile, so a helper gets one only if Python calls it."""
    entry = cache(lambda: _kernel(function))
    return cast(Function, wraps(function)(lambda *given, **named: entry()(*given, **named)))


class _PauseCollecting(event.Listener):
    """Compiling makes so many objects that collecting among them would take a tenth of its time."""

    paused_for: object = None

    def on_start(self, started: Any) -> None:
        kernel = started.data["dispatcher"]
        if gc.isenabled() and str(kernel.py_func.__module__).startswith("rankgym."):
            self.paused_for = kernel
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _PauseCollecting())
