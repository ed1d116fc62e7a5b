"""Template tiling keys: the arguments of an entry's template, packed into one number from bit 0 upwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_LIST = 1  # ASCENDC_TPL_UI_LIST


class Part(NamedTuple):
    """One `..._DECL` or `..._SEL`, as `template_keys.h` sends it."""

    kind: str
    name: str
    numbers: tuple[int, ...]

    @property
    def bits(self) -> int:
        return self.numbers[0] if self.kind == "uint" else 1 if self.kind == "bool" else 8

    @property
    def values(self) -> list[int]:
        if self.kind != "uint":
            return list(self.numbers)
        _, form, *rest = self.numbers
        if form == _LIST:
            return rest
        count, *rest = rest
        ranges = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2])
        return [*(value for first, last in ranges for value in range(first, last + 1)), *rest[2 * count :]]


def pack(parameters: Sequence[Part], values: Sequence[int]) -> int:
    """An unsigned parameter is stored as its value's place in the declaration. Raises `ValueError`."""
    key = 0
    for part, value in reversed([*zip(parameters, values)]):
        if part.kind == "uint" and value not in part.values:
            raise ValueError(f"the template parameter {part.name} cannot be {value}: it is declared as {part.values}")
        key = key << part.bits | (part.values.index(value) if part.kind == "uint" else value)
    return key


def unpack(parameters: Sequence[Part], key: int) -> list[int]:
    """Raises `ValueError`."""
    values, rest = [], key
    for part in parameters:
        rest, stored = divmod(rest, 1 << part.bits)
        values += part.values[stored : stored + 1] if part.kind == "uint" else [stored]
    if rest or len(values) < len(parameters):
        raise ValueError(f"the tiling key {key} is none of those that ASCENDC_TPL_ARGS_DECL declares")
    return values


def struct_of(choices: Sequence[Sequence[Part]], values: dict[str, int]) -> str:
    """The tiling struct that the choice of these values names, if any."""
    for choice in choices:
        if all(part.name not in values or {values[part.name], -1} & {*part.values} for part in choice):
            return next((part.name for part in choice if part.kind == "struct"), "")
    return ""
