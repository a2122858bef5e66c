"""Packing the Python values that spiders put in `meta` and `cb_kwargs`.

Objects are taken apart as `copy` takes them apart, but unlike a pickle the result can name no
function to call and no module to import: only a class that the reading process has already loaded.
"""

import collections
import copyreg
import datetime
import decimal
import enum
import fractions
import pathlib
import sys
from functools import reduce
from typing import Any

import msgpack

from crawler.errors import Unserialisable

_TUPLE, _BIG_INT, _CLASS, _OBJECT = range(4)
_CONSTRUCTIBLE = (
    *(set, frozenset, range, complex, enum.Enum, pathlib.PurePath),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, fractions.Fraction, collections.deque),
    *(collections.OrderedDict, collections.Counter, collections.defaultdict),
)


def pack(value: Any) -> bytes:
    """Raises Unserialisable."""
    try:
        return _pack(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Unserialisable(str(error)) from None


def _pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(
        value, default=_take_apart, strict_types=True, unicode_errors="surrogatepass"
    )
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(
        data, ext_hook=_put_together, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _take_apart(value: Any) -> msgpack.ExtType:
    if type(value) is tuple:
        return msgpack.ExtType(_TUPLE, _pack(list(value)))
    if type(value) is int:
        return msgpack.ExtType(_BIG_INT, b"%x" % value)
    if isinstance(value, type):
        if "<locals>" in value.__qualname__:
            raise TypeError(
                f"the class {value.__qualname__} is not defined at a module's top level"
            )
        return msgpack.ExtType(_CLASS, f"{value.__module__} {value.__qualname__}".encode())
    if isinstance(value, enum.Enum):
        return msgpack.ExtType(_OBJECT, _pack([type(value), [value.value], None, [], []]))
    reduced: tuple[Any, ...] = (*value.__reduce_ex__(2), None, None, None)
    factory, arguments, state, elements, pairs = reduced[:5]
    if factory is copyreg.__newobj__:  # type: ignore[attr-defined]
        factory, *arguments = arguments
    elif not (isinstance(factory, type) and issubclass(factory, _CONSTRUCTIBLE)):
        raise TypeError(f"a {type(value).__name__} cannot be stored in the queue")
    parts = [factory, list(arguments), state, list(elements or ()), list(pairs or ())]
    return msgpack.ExtType(_OBJECT, _pack(parts))


def _put_together(code: int, data: bytes) -> Any:
    if code == _TUPLE:
        return tuple(unpack(data))
    if code == _BIG_INT:
        return int(data, 16)
    if code == _CLASS:
        module, name = data.decode().split(" ")
        found: Any = reduce(getattr, name.split("."), sys.modules[module])
        if not isinstance(found, type):
            raise TypeError(f"{module}.{name} is not a class")
        return found
    cls, arguments, state, elements, pairs = unpack(data)
    value = cls(*arguments) if issubclass(cls, _CONSTRUCTIBLE) else cls.__new__(cls, *arguments)
    if state is not None and hasattr(value, "__setstate__"):
        value.__setstate__(state)
    elif state is not None:
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, attribute in (attributes or {}).items():
                object.__setattr__(value, name, attribute)
    for element in elements:
        value.append(element)
    for key, item in pairs:
        value[key] = item
    return value
