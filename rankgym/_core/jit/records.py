"""Records: named tuples that kernels take by reference.

numba unpacks a plain tuple on every call, which costs more than a whole env step, and counts
references to its arrays, for which threads contend. A record is one address: that of a table of
its numbers, and of where its arrays are. This is written with numba's low-level extension API.

numba compiles a kernel again for a read-only array. So kernels see every array of a record as
writable, and the flag only keeps Python code from changing what they rely on.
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

from rankgym._core.checks import read_only
from rankgym._core.jit.disk_cache import spelled

Fields = TypeVar("Fields", bound=tuple)
_WORD = ir.IntType(64)


class _RecordType(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields = fields
        # Every kernel's symbols repeat this name, so a long one would slow compiling.
        mark = hashlib.sha256(spelled(fields).encode()).hexdigest()[:16]
        super().__init__(f"{fields.instance_class.__name__}_{mark}")


class Record:
    """The tuple's fields as attributes. It keeps their arrays alive."""

    _tuple: Any
    _address: int
    _numba_type_: _RecordType

    def __init__(self, fields: Any) -> None:
        words: list[int] = []
        form = _write(fields, words)
        if form not in _TYPES:
            _TYPES[form] = _RecordType(_type_of(fields))
        table = np.array(words)
        vars(self).update(fields._asdict(), _tuple=fields, _numba_type_=_TYPES[form])
        vars(self).update(_table=table, _address=table.ctypes.data)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(
            f"{name} cannot be assigned, since compiled code would not see the new value; "
            f"write into it with {name}[...] = value, or make a copy with _replace({name}=value)"
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{name} cannot be deleted")

    def __reduce__(self) -> tuple[Callable[..., Any], tuple]:
        arrays = {k: v for k, v in self._tuple._asdict().items() if isinstance(v, np.ndarray)}
        writable = {name: array.flags.writeable for name, array in arrays.items()}
        return _restored, (type(self), self._tuple, writable)

    def _replace(self, **changes: Any) -> Any:
        return Record(self._tuple._replace(**changes))


_TYPES: dict[Any, _RecordType] = {}  # numba's `typeof` is slow.


def record(fields: Fields) -> Fields:
    """`fields` for kernels, which may write into its arrays but must never return one.

    Args:
        fields: A named tuple of arrays, Python numbers, records, and tuples of these.
    """
    return cast(Fields, Record(fields))


def only_read(cls: type[Fields]) -> type[Fields]:
    """Declare a class of named tuples that kernels never write to, so its flags do not matter."""
    extending.typeof_impl.register(cls)(lambda value, _: _type_of(value))
    return cls


def _restored(cls: type[Record], fields: Any, writable: dict[str, bool]) -> Record:
    """A copy unlocks its arrays, and joblib hands large ones to its workers as read-only maps."""
    arrays = {name: getattr(fields, name) for name in writable}
    for name, array in arrays.items():
        arrays[name] = (
            np.require(np.asarray(array), None, "W") if writable[name] else read_only(array)
        )
    return cls(fields._replace(**arrays))


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(part) for part in value], type(value))
    kind = numba.typeof(value)
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else kind


def _write(value: Any, words: list[int]) -> Any:
    """Add `value` to the table. Returns what decides its type."""
    if isinstance(value, np.ndarray):
        words += value.ctypes.data, *value.shape, *value.strides
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.f_contiguous
    if isinstance(value, tuple):
        return type(value), *[_write(part, words) for part in value]
    if isinstance(value, Record):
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
