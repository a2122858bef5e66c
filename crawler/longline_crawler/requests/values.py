"""Packing the Python values that spiders put in `meta` and `cb_kwargs`.

Objects are taken apart as `copy` takes them apart, but unlike a pickle the result can name no
function to call and no module to import: only a class that the reading process has already loaded.
A method of the spider travels by its name.
"""

import collections
import copyreg
import datetime
import decimal
import enum
import fractions
import inspect
import pathlib
import re
import sys
import types
import zoneinfo
from collections.abc import Callable
from functools import reduce
from typing import Any

import msgpack

from longline_crawler.failures import Unserialisable

_TUPLE, _BIG_INT, _CLASS, _OBJECT, _METHOD, _PATTERN = range(6)
_CONSTRUCTIBLE = (
    *(set, frozenset, range, complex, enum.Enum, pathlib.PurePath, types.SimpleNamespace),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.timezone, zoneinfo.ZoneInfo),
    *(decimal.Decimal, fractions.Fraction, collections.deque),
    *(collections.OrderedDict, collections.Counter, collections.defaultdict),
)


class ValueCodec:
    """Packs values for one spider, whose methods travel by name."""

    def __init__(self, spider: object) -> None:
        self._spider = spider
        self._names: dict[Any, str] = {}

    def pack(self, value: Any) -> bytes:
        """Raises Unserialisable."""
        try:
            return self._pack(value)
        except Exception as error:  # A value's own `__getstate__` may raise anything.
            raise Unserialisable(str(error)) from None

    def unpack(self, data: bytes) -> Any:
        return msgpack.unpackb(
            data, ext_hook=self._put_together, strict_map_key=False, unicode_errors="surrogatepass"
        )

    def name_of(self, method: Callable[..., Any]) -> str:
        """Raises Unserialisable unless it is a method of the spider."""
        function = getattr(method, "__func__", method)
        if function not in self._names:
            members = inspect.getmembers_static(self._spider)
            names = [name for name, own in members if getattr(own, "__func__", own) is function]
            if not names:
                shown = getattr(method, "__qualname__", None) or f"a {type(method).__name__}"
                raise Unserialisable(f"{shown} is not a method of the spider")
            self._names[function] = names[0]
        return self._names[function]

    def _pack(self, value: Any) -> bytes:
        packed: bytes = msgpack.packb(
            value, default=self._take_apart, strict_types=True, unicode_errors="surrogatepass"
        )
        return packed

    def _take_apart(self, value: Any) -> msgpack.ExtType:
        if type(value) is tuple:
            return msgpack.ExtType(_TUPLE, self._pack(list(value)))
        if type(value) is int:
            return msgpack.ExtType(_BIG_INT, b"%x" % value)
        if isinstance(value, type):
            if "<locals>" in value.__qualname__:
                raise TypeError(
                    f"the class {value.__qualname__} is not defined at a module's top level"
                )
            return msgpack.ExtType(_CLASS, f"{value.__module__} {value.__qualname__}".encode())
        if isinstance(value, types.MethodType | types.FunctionType):
            return msgpack.ExtType(_METHOD, self.name_of(value).encode())
        if isinstance(value, re.Pattern):
            return msgpack.ExtType(_PATTERN, self._pack([value.pattern, value.flags]))
        return msgpack.ExtType(_OBJECT, self._pack(_parts_of(value)))

    def _put_together(self, code: int, data: bytes) -> Any:
        if code == _TUPLE:
            return tuple(self.unpack(data))
        if code == _BIG_INT:
            return int(data, 16)
        if code == _CLASS:
            return _loaded_class(*data.decode().split(" "))
        if code == _METHOD:
            return getattr(self._spider, data.decode())
        if code == _PATTERN:
            return re.compile(*self.unpack(data))
        return _object_from(*self.unpack(data))


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, enum.Enum):
        return [type(value), [value.value], None, [], []]
    if isinstance(value, zoneinfo.ZoneInfo) and value.key:
        return [type(value), [value.key], None, [], []]
    reduced: tuple[Any, ...] = (*value.__reduce_ex__(2), None, None, None)
    factory, arguments, state, elements, pairs = reduced[:5]
    if factory is copyreg.__newobj__:  # type: ignore[attr-defined]
        factory, *arguments = arguments
    elif not (isinstance(factory, type) and issubclass(factory, _CONSTRUCTIBLE)):
        raise TypeError(f"a {type(value).__name__} cannot be stored in the queue")
    return [factory, list(arguments), state, list(elements or ()), list(pairs or ())]


def _loaded_class(module: str, name: str) -> type:
    if module not in sys.modules:
        raise ImportError(f"this worker has not imported {module}: import it at a file's top")
    found: Any = reduce(getattr, name.split("."), sys.modules[module])
    if not isinstance(found, type):
        raise TypeError(f"{module}.{name} is not a class")
    return found


def _object_from(cls: Any, arguments: Any, state: Any, elements: Any, pairs: Any) -> Any:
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
