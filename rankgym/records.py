"""Records: named tuples that kernels take by reference.

numba unpacks a plain tuple on every call, which costs more than a whole env step, and counts
references to its arrays, for which threads contend. A record is one address: that of a table of
its numbers, and of where its arrays are. This is written with numba's low-level extension API.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from rankgym.kernel_cache import spelled

Fields = TypeVar("Fields", bound=tuple)
_WORD = ir.IntType(64)


class _RecordType(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields = fields
        # Every kernel's symbols repeat this name, so a long one would slow compiling.
        mark = hashlib.sha256(spelled(fields).encode()).hexdigest()[:16]
        super().__init__(f"{fields.instance_class.__name__}_{mark}")


class _Record:
    """The tuple's fields as attributes. It keeps their arrays alive."""

    def __init__(self, fields: Any) -> None:
        words: list[int] = []
        form = _write(fields, words)
        if form not in _TYPES:
            _TYPES[form] = _RecordType(numba.typeof(fields))
        vars(self).update(fields._asdict())
        self._tuple, self._numba_type_, self._table = fields, _TYPES[form], np.array(words)
        self._address = self._table.ctypes.data

    def __reduce__(self) -> tuple[Callable[..., Any], tuple]:
        return record, (self._tuple,)

    def _replace(self, **changes: Any) -> "_Record":
        return _Record(self._tuple._replace(**changes))


_TYPES: dict[Any, _RecordType] = {}  # numba's `typeof` is slow.


def record(fields: Fields) -> Fields:
    """`fields` for kernels, which may write into its arrays but must never return one.

    Args:
        fields: A named tuple of arrays, Python numbers, records, and tuples of these.
    """
    return cast(Fields, _Record(fields))


def _write(value: Any, words: list[int]) -> Any:
    """Add `value` to the table. Returns what decides its type."""
    if isinstance(value, np.ndarray):
        words += value.ctypes.data, *value.shape, *value.strides
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *[_write(part, words) for part in value]
    if isinstance(value, _Record):
        words.append(value._address)
        return value._numba_type_
    words.append(int(np.float64(value).view(np.int64) if isinstance(value, float) else value))
    return type(value)


def _size(kind: Any) -> int:
    """How many words `_write` gives a value of this type."""
    if isinstance(kind, types.BaseTuple):
        return sum(map(_size, cast(Any, kind)))
    return 1 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """Emit the code that undoes `_write`."""
    if isinstance(kind, types.BaseTuple):
        parts = [_read(context, builder, part, words) for part in cast(Any, kind)]
        return context.make_tuple(builder, kind, parts)
    if isinstance(kind, types.Array):
        array = cgutils.create_struct_proxy(kind)(context, builder)  # It has no owner to count.
        array.data = builder.inttoptr(next(words), array.data.type)
        shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
        array.shape = cgutils.pack_array(builder, shape, _WORD)
        array.strides = cgutils.pack_array(builder, strides, _WORD)
        array.itemsize = _WORD(np.dtype(str(kind.dtype)).itemsize)
        array.nitems = reduce(builder.mul, shape, _WORD(1))
        return array._getvalue()
    if isinstance(kind, _RecordType):
        return builder.inttoptr(next(words), _WORD.as_pointer())
    if isinstance(kind, types.Float):
        return builder.bitcast(next(words), ir.DoubleType())
    return context.cast(builder, next(words), types.int64, kind)


@extending.register_model(_RecordType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _RecordType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@extending.infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _RecordType

    def generic_resolve(self, kind: _RecordType, name: str) -> Any:  # type: ignore[override]
        return dict(zip(kind.fields.fields, kind.fields, strict=True)).get(name)


@extending.lower_getattr_generic(_RecordType)
def _field(context: Any, builder: Any, kind: _RecordType, table: Any, name: str) -> Any:
    index = kind.fields.fields.index(name)
    first = sum(map(_size, kind.fields.types[:index]))
    places = range(first, first + _size(kind.fields[index]))
    words = [builder.load(builder.gep(table, [_WORD(place)])) for place in places]
    for word in words:  # The table never changes, so loops need not read it again.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return _read(context, builder, kind.fields[index], iter(words))


@extending.unbox(_RecordType)
def _unbox(kind: _RecordType, boxed: Any, call: Any) -> Any:
    number = call.pyapi.object_getattr_string(boxed, "_address")
    address = call.pyapi.long_as_voidptr(number)
    call.pyapi.decref(number)
    return extending.NativeValue(call.builder.bitcast(address, _WORD.as_pointer()))
