"""Calls from one kernel to another by a symbol's name, as between C libraries.

numba copies a callee's code into each caller and optimises it again there, and again in each of
that one's callers. A linked kernel is optimised once. The call keeps to numba's own convention,
in which a status is returned, so an exception reaches the caller as it does from any kernel.
"""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import binding
from numba import extending, types
from numba.core import cgutils

from rankgym._core.jit.disk_cache import LINKS, spelled

_KERNELS: dict[Callable[..., Any], Any] = {}


def link_calls(function: Callable[..., Any], kernel: Any) -> None:
    """Where kernels call `function`, let them call the numba function `kernel` by its symbol."""
    _KERNELS[function] = kernel

    @extending.type_callable(function)
    def _(context: Any) -> Callable[..., Any]:
        return wraps(function)(lambda *kinds: _link(function, kinds))

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        calls, kinds = context.call_conv, (signature.return_type, signature.args)
        symbol, shape = _symbol(function, signature.args), calls.get_function_type(*kinds)
        callee = cgutils.get_or_insert_function(builder.module, shape, symbol)
        status, result = calls.call_function(builder, callee, *kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            calls.return_status_propagate(builder, status)
        return result


def _link(function: Callable[..., Any], kinds: tuple) -> Any:
    """Compile or load the kernel for arguments of these types, and name it. Returns its type."""
    kernel, symbol = _KERNELS[function], _symbol(function, kinds)
    kernel.compile(kinds)
    result = kernel.overloads[kinds]
    binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.mangled_name))
    LINKS[symbol] = _link, (function, kinds)
    return result.signature.return_type


def _symbol(function: Callable[..., Any], kinds: tuple) -> str:
    mark = hashlib.sha256(repr([spelled(kind) for kind in kinds]).encode()).hexdigest()[:16]
    return f"{function.__module__}.{function.__name__}.{mark}"
