"""`asc.language.core.dtype`."""

from __future__ import annotations

from typing import Any

from ..ir import dtypes
from ..ir.dtypes import DType

_SPECIAL = {"void": None, "int1": dtypes.bool_}


class DataType(str):
    """An element type. Being its own name, it is accepted wherever pyasc or NumPy takes a dtype."""

    _known: dict[str, DataType] = {}
    native: DType | None

    def __new__(cls, name: Any) -> DataType:
        native = _SPECIAL[name] if name in _SPECIAL else dtypes.find(name)
        if native is None and name != "void":
            raise ValueError(f"there is no dtype {name!r}: name one such as 'int32' or 'float16'")
        name = "void" if native is None else "int1" if native.kind == "b" else native.name
        if name not in cls._known:
            cls._known[name] = super().__new__(cls, name)
            cls._known[name].native = native
        return cls._known[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return DataType, (self.name,)

    def __repr__(self) -> str:
        return f"DataType({self.name!r})"

    @property
    def name(self) -> str:
        return str(self)

    @property
    def bitwidth(self) -> int | None:
        return None if self.native is None else 1 if self.native.kind == "b" else self.native.bits

    def sizeof(self) -> int:
        """The bytes of one element."""
        if self.native is None:
            raise ValueError("void has no size")
        return self.native.itemsize

    itemsize = property(sizeof)

    def is_void(self) -> bool:
        return self.native is None

    def is_numeric(self) -> bool:
        return self.native is not None

    def is_float(self) -> bool:
        return "float" in self

    def is_int(self) -> bool:
        return "int" in self

    def is_signed(self) -> bool:
        return self.startswith("int")

    def is_unsigned(self) -> bool:
        return self.startswith("uint")


class KnownTypes:
    void = DataType("void")
    int1 = bit = DataType("int1")
    int8, int16, int32, int64 = (DataType(f"int{bits}") for bits in (8, 16, 32, 64))
    uint8, uint16, uint32, uint64 = (DataType(f"uint{bits}") for bits in (8, 16, 32, 64))
    float16, float32, float64 = (DataType(f"float{bits}") for bits in (16, 32, 64))
    bfloat16, int4 = DataType("bfloat16"), DataType("int4")
    bool_, int_, half, float_, double = int8, int32, float16, float32, float64


NAMED = {name: value for name, value in vars(KnownTypes).items() if isinstance(value, DataType)}
globals().update(NAMED)
__all__ = ["DataType", "KnownTypes", *NAMED]
