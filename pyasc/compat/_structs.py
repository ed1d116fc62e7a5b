"""`asc.language.core.struct`: tiling data with C's types."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
from typing import Any, ClassVar

import numpy as np

from ..ir import ops
from ..ir.dtypes import as_dtype, float32, int32, uint64
from ..language import builder, checks

__all__ = ["Field", "Struct", "StructField"]


class Field:
    """A number in a `Struct`. `name` is its name in C++, and `enum` its type there."""

    def __init__(self, dtype: Any, default: Any = None, name: str | None = None, enum: Any = None) -> None:
        self.dtype, self.default, self.name, self.enum = as_dtype(dtype), default, name, enum
        if self.dtype.bits < (32 if self.dtype.kind == "f" else 8):
            raise TypeError(f"a Field is an integer, a float32 or a float64, not {self.dtype}")

    def _initial(self) -> Any:
        return 0 if self.default is None and builder.active() else self.default

    def _stored(self, value: Any, name: str) -> Any:
        if not ops.is_scalar(value):
            raise TypeError(f"the field '{name}' holds a {self.dtype}, not {checks.describe(value)}")
        number = self.dtype(value)
        is_huge = self.dtype is uint64 and not builder.active() and number < 0
        return np.uint64(number % 2**64) if is_huge else number

    def _c_type(self) -> Any:
        return np.ctypeslib.as_ctypes_type(self.dtype.dtype)


class StructField:
    """A `Struct` inside another."""

    def __init__(self, struct_cls: type[Struct], default: Struct | None = None, name: str | None = None) -> None:
        self.struct_cls, self.default, self.name = struct_cls, default, name

    def _initial(self) -> Any:
        return self.struct_cls() if self.default is None else self.default

    def _stored(self, value: Any, name: str) -> Any:
        if not isinstance(value, self.struct_cls):
            raise TypeError(f"the field '{name}' holds a {self.struct_cls.__name__}, not {checks.describe(value)}")
        return copy.copy(value)

    def _c_type(self) -> Any:
        return self.struct_cls._layout


class Struct(builder.Mutable):
    """Subclasses list their fields as class attributes. As in C, assigning a nested struct copies it."""

    _declared: ClassVar[dict[str, Field | StructField]] = {}
    _layout: ClassVar[Any]

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field | StructField)}
        cls._declared, cls.__annotations__ = {**cls._declared, **own}, dict.fromkeys(own, "Any")
        cls._layout = type(
            cls.__name__,
            (ctypes.Structure,),
            {
                "_pack_": pack,
                "_layout_": "ms",
                "_fields_": [(name, field._c_type()) for name, field in cls._declared.items()],
            },
        )
        dataclasses.dataclass(init=False, eq=False)(cls)  # which makes it tiling data

    def __init__(self, **values: Any) -> None:
        for name, field in self._declared.items():
            value = values.pop(name) if name in values else field._initial()
            if value is None:
                raise RuntimeError(f"{type(self).__name__} needs a value for '{name}', which has no default")
            setattr(self, name, value)
        for name in values:
            raise RuntimeError(self._no_such(name))

    def _no_such(self, name: str) -> str:
        return f"{type(self).__name__} has no field '{name}': its fields are {', '.join(self._declared)}"

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._declared:
            raise AttributeError(self._no_such(name))
        super().__setattr__(name, self._declared[name]._stored(value, name))

    def __copy__(self) -> Struct:
        return type(self)(**{name: getattr(self, name) for name in self._declared})

    def _in_c(self) -> Any:
        values = [getattr(self, name) for name in self._declared]
        return self._layout(*[value._in_c() if isinstance(value, Struct) else value for value in values])

    def pack(self) -> bytes:
        """The bytes of the C struct."""
        return bytes(self._in_c())


def as_struct(native: Any, name: str) -> type[Struct]:
    """One of pyasc's tiling classes, whose fields are int32 or float32, as a `Struct` too."""
    fields = {
        field.name: Field(float32 if isinstance(field.default, float) else int32, field.default)
        for field in dataclasses.fields(native)
    }
    return type(name, (Struct, native), {**fields, "__module__": f"{__package__}._advanced", "__doc__": native.__doc__})
