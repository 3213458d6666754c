"""How kernels are compiled, cached and handed their data."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.experimental import structref
from numba.extending import intrinsic, overload
from numpy.typing import ArrayLike, DTypeLike

from rankgym.kernel_cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields", bound=tuple)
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
    if module != __name__ and not _KERNELS.search(source):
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


@structref.register
class _RecordType(numba.types.StructRef):
    pass


class _Record:
    """A named tuple's fields, as Python attributes and as one pointer for kernels."""

    _numba_type_: _RecordType
    _meminfo: object
    _tuple: tuple

    @classmethod
    def _numba_box_(cls, numba_type: _RecordType, meminfo: object) -> "_Record":
        boxed = cls()
        boxed._numba_type_, boxed._meminfo = numba_type, meminfo
        return boxed

    def __reduce__(self) -> tuple[Callable[..., Any], tuple]:
        return record, (self._tuple,)


structref.define_boxing(_RecordType, _Record)


def _construct(fields: tuple) -> _Record:
    raise NotImplementedError("only compiled code builds records")


@overload(_construct)
def _construct_in_kernels(fields):  # type: ignore[no-untyped-def]
    def constructor() -> None: ...

    structref.define_constructor(constructor, _RecordType, fields.fields)
    return lambda fields: constructor(*fields)


@intrinsic
def _borrowed(_, fields):  # type: ignore[no-untyped-def]
    """A tuple whose arrays own nothing, so that kernels spend no time on counting references."""

    def borrow(context, builder, kind, value):  # type: ignore[no-untyped-def]
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, numba.types.BaseTuple):
            parts = [
                borrow(context, builder, part, builder.extract_value(value, index))
                for index, part in enumerate(kind)
            ]
            return context.make_tuple(builder, kind, parts)
        context.nrt.incref(builder, kind, value)
        return value

    return fields(fields), lambda context, builder, _, values: borrow(
        context, builder, fields, values[0]
    )


@compiled
def _box(fields: tuple) -> _Record:
    return _construct(_borrowed(fields))  # type: ignore[call-arg]


def record(fields: Fields) -> Fields:
    """A named tuple that kernels take by reference, sharing its arrays with Python.

    A plain tuple is unpacked on every call, which costs more than a whole env step. The record's
    Python side keeps the arrays alive, so a kernel must never return one of them.
    """
    boxed = _box(fields)
    vars(boxed).update(fields._asdict(), _tuple=fields)  # type: ignore[attr-defined]
    return cast(Fields, boxed)
