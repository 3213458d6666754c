"""How kernels are compiled, cached and handed their data."""

import gc
import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import ArrayLike, DTypeLike

from rankgym.kernel_cache import keep_on_disk
from rankgym.linking import link_calls
from rankgym.records import record

__all__ = ["compiled", "fixed_to", "inlined", "kernel_input", "linked", "record", "unlocked"]

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from (rankgym\S*) import", re.MULTILINE)
_KERNELS = re.compile(rb"^from rankgym.compiled import", re.MULTILINE)
_MACHINERY = __name__, link_calls.__module__, record.__module__
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source_hash(module: str) -> str:
    """A hash of a module of kernels, and of those that it imports.

    A kernel's machine code holds that of its callees, so a change in any of them outdates it.
    It also holds the values of constants, which may come from a module that has no kernels.
    """
    path = _PACKAGE.parent.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    if module not in _MACHINERY and not _KERNELS.search(source):
        return ""
    imported = "".join(_source_hash(name.decode()) for name in _IMPORT.findall(source))
    names = vars(sys.modules[module]) if module not in _MACHINERY else {}
    constants = [np.asarray(value).tolist() for value in names.values() if _is_numeric(value)]
    return hashlib.sha256(source + f"{imported}{constants}".encode()).hexdigest()[:16]


def _is_numeric(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(part, int | float) for part in value)
    return isinstance(value, int | float | np.number | np.ndarray)


def _kernel(function: Callable[..., Any], **options: Any) -> Any:
    kernel = numba.njit(**_OPTIONS | options)(function)
    keep_on_disk(kernel, _source_hash(function.__module__) + repr(options))
    return kernel


def compiled(function: Function) -> Function:
    """A kernel that Python calls. It is compiled on its first call, and kept for later runs."""
    return cast(Function, _kernel(function))


def unlocked(function: Function) -> Function:
    """`compiled`, for a kernel that threads run side by side."""
    return cast(Function, _kernel(function, nogil=True))


def inlined(function: Function) -> Function:
    """A small helper of kernels, whose code becomes part of theirs."""
    helper: Any = _helper(function)
    helper.kernel = _kernel(function, forceinline=True, no_cpython_wrapper=True)
    helper._numba_type_ = numba.typeof(helper.kernel)
    return cast(Function, helper)


def linked(function: Function) -> Function:
    """A large helper of kernels, whose code stays apart from theirs, so that they compile quickly.

    It must raise nothing and call nothing that does: an exception would only be printed.
    """
    helper = _helper(function)
    link_calls(helper, _kernel(function, no_cfunc_wrapper=False, no_cpython_wrapper=True))
    return cast(Function, helper)


def _helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A way in from Python takes long to compile, so a helper gets one only if Python calls it."""
    entry = cache(lambda: _kernel(function))
    return wraps(function)(lambda *arguments: entry()(*arguments))


def fixed_to(kernel: Function, *examples: Any) -> Function:
    """`kernel` for arguments of just these types. It does not check them, which saves 0.4 us."""
    return cast(Any, kernel).compile(tuple(map(numba.typeof, examples)))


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


def kernel_input(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """`values` as a writable C-ordered array: any other layout would compile anew."""
    array = np.asarray(values, dtype)
    return array if array.flags.carray else np.array(array, order="C")
