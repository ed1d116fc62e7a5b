"""Rewrites preprocessed Ascend C as standard C++, with every line where it was.

Each step in `_STEPS` searches a `Source`'s `code` and notes edits.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|'(?<![0-9a-fA-F]')(?:\\.[0-9a-fA-F]*|[^'\\\n]+?)'|\n#.*"""
)
_BRACKETS = {"(": r"[()]", "{": r"[{}]"}
_LIMITS = {"INT_MAX": "2147483647", "INFINITY": "__builtin_inff()"}
_KERNEL_TYPES = {"__vector__": "AIV_ONLY", "__cube__": "AIC_ONLY"}


class Entry(NamedTuple):
    """The definition of a `__global__` function, which ends at `end` in the source."""

    name: str
    names: list[str]  # of its parameters
    parameters: str
    is_template: bool
    end: int


class Source:
    """`code` is the text with its literals and line markers blanked, so that a place in one is that in the other."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
        self.entries: list[Entry] = []
        self._edits: list[tuple[int, int, str]] = []

    def find(self, pattern: str) -> Iterator[re.Match[str]]:
        return re.finditer(pattern, self.code)

    def closing(self, opening: int) -> int:
        """The place after the bracket that closes the one at `opening`."""
        depth = 0
        for match in re.compile(_BRACKETS[self.code[opening]]).finditer(self.code, opening):
            depth += 1 if match[0] in "({" else -1
            if not depth:
                return match.end()
        return len(self.code)

    def one_line(self, start: int, end: int) -> str:
        return " ".join(self.code[start:end].split())

    def edit(self, start: int, end: int, text: str) -> None:
        """Replaces a part, or with `start == end` inserts. An edit that starts inside an earlier one is dropped."""
        self._edits.append((start, end, text + "".join(re.findall(r"\n(?:#.*)?", self.text[start:end]))))

    def result(self) -> str:
        parts, done = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: (edit[0], edit[1] > edit[0])):
            if start >= done:
                parts += [self.text[done:start], text]
                done = end
        return "".join([*parts, self.text[done:]])


def split(text: str) -> list[str]:
    """At the commas outside all brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "(<[{") - (character in ")>]}")
        items[-1:] = [items[-1], ""] if character == "," and not depth else [items[-1] + character]
    return [item.strip() for item in items if item.strip()]


def without_markers(text: str) -> str:
    return re.sub(r"__(kfc_workspace|ubuf)__", "", text)


def _parameter_name(parameter: str) -> str:
    """Nothing, if it has none."""
    words = re.sub(r"\b(const|volatile|struct|__restrict\w*|__attribute__ *\(\(.*\)\))|=.*|\[.*", "", parameter)
    match = re.search(r"[\w>*&]\s*(?<=[\s*&])(\w+)\s*$", without_markers(words))
    return match[1] if match and match[1] not in ("int", "long", "short", "char") else ""


def _kernel_type(qualifiers: str) -> str:
    if mix := re.search(r"__mix__ ?\( ?(\d) ?, ?(\d)", qualifiers):
        return "AIV_ONLY" if mix[1] == "0" else "AIC_ONLY" if mix[2] == "0" else f"MIX_AIC_1_{mix[2]}"
    return next((kind for word, kind in _KERNEL_TYPES.items() if word in qualifiers), "")


def _entries(source: Source) -> None:
    """Makes each entry introduce itself, with what `launch.Introduction` holds."""
    code = source.code
    for match in source.find(r"__global__"):
        head = re.compile(r"[^;{}]*?\b(?!__\w+__\b)(\w+)\s*(?:<[^;{}()]*>\s*)?\(").match(code, match.end())
        closed = source.closing(head.end() - 1) if head else 0
        if not head or not (body := re.compile(r"[^;{]*\{").match(code, closed)):
            continue
        start, end = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1, source.closing(body.end() - 1)
        qualifiers, listed = source.one_line(start, head.end()), source.one_line(head.end(), closed - 1)
        parameters = [parameter for parameter in split(listed) if parameter != "void"]
        names = list(map(_parameter_name, parameters))
        types = dict(re.findall(r"__pyasc_task_type__\s*\(([^;]*),\s*KERNEL_TYPE_(\w+)", code[body.end() : end]))
        default = types.pop("default", _kernel_type(qualifiers))
        workspaces = [i for i, parameter in enumerate(parameters) if "workspace" in parameter.lower()]
        workspaces += [i for i in workspaces if "__kfc_workspace__" in parameters[i]]
        description = json.dumps(json.dumps([head[1], names, [default, *types.values()], workspaces[-1:]]))
        keys = ", ".join(f"uint64_t({' '.join(key.split())})" for key in types)
        values = "".join(f", {name or 0}" + "..." * ("..." in parameter) for name, parameter in zip(names, parameters))
        source.edit(body.end(), body.end(), f"::pyasc::markEntry(); ::pyasc::enter({description}, {{{keys}}}{values});")
        plain = ", ".join(without_markers(parameter.partition("=")[0]) for parameter in parameters)
        source.entries.append(Entry(head[1], names, plain, "template" in re.findall(r"\w+", qualifiers), end))


def _default_tiling(source: Source) -> None:
    registered = [
        (m.start(), " ".join(m[1].split())) for m in source.find(r"__pyasc_register_tiling__\s*\(([^;()]*)\)")
    ]
    for use in source.find("__pyasc_default_tiling__") if registered else ():
        earlier = [name for place, name in registered if place < use.start()]
        source.edit(*use.span(), earlier[-1] if earlier else registered[0][1])


def _run_time_keys(source: Source) -> None:
    """One build serves all tiling keys, so a test of the key cannot be `constexpr`."""
    for match in source.find(r"::pyasc::tilingKeyIs") if "tilingKeyIs(" in source.code else ():
        start = max(source.code.rfind(mark, 0, match.start()) for mark in ";{}")
        for test in re.compile(r"\bif\s*(constexpr)").finditer(source.code, start, match.start()):
            if source.closing(source.code.index("(", test.end())) > match.start():
                source.edit(*test.span(1), "")


def _unified_buffer(source: Source) -> None:
    """Puts `__ubuf__` arrays in UB, and lets a number be cast to a pointer into it."""
    code = source.code
    for match in source.find("__ubuf__"):
        start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
        before = code[start : match.start()]
        array = re.compile(r"\s*([\w:<>\s]+?)\s+((?:\w+\s*(?:\[[^;\]]+\]\s*)+,?\s*)+);").match(code, match.end())
        pointer = re.compile(r"[\w:<>\s]+\*\s*(?:const\s*)?(?:(\))\s*(?=[\w(&*:])|>\s*\()").match(code, match.end())
        if array and "(" not in before:
            arrays = [re.split(r"(?=\[)", item, maxsplit=1) for item in split(source.one_line(*array.span(2)))]
            declarations = [
                f"static uint64_t {name.strip()}InUb; auto& {name} = "
                f"::pyasc::declare<{source.one_line(*array.span(1))}{shape}>({name.strip()}InUb);"
                for name, shape in arrays
            ]
            source.edit(start + len(re.sub(r"(\bstatic\s*)?$", "", before)), array.end(), " ".join(declarations))
        elif pointer and pointer[1] and re.search(r"(?:[^\w\s]|\breturn|^)\s*\(\s*(?:const\s+|volatile\s+)*$", before):
            source.edit(pointer.end(1), pointer.end(1), "(::pyasc::InUb)")
        elif pointer and (cast := re.search(r"(reinterpret_cast)\s*<\s*(?:const\s+|volatile\s+)*$", before)):
            source.edit(start + cast.start(1), start + cast.end(1), "::pyasc::castToUb")


def _limits(source: Source) -> None:
    """Some kernels expect these macros with no header, and others declare the names themselves."""
    for name, value in _LIMITS.items():
        if name in source.code and not re.search(rf"\b{name}\s*[={{](?!=)", source.code):
            for match in source.find(rf"(?<![\w:.]){name}\b"):
                source.edit(*match.span(), value)


def _semicolons(source: Source) -> None:
    """Programs end a check such as `OP_CHECK_IF(...)` with a semicolon or without, and some go on with `else`."""
    for match in source.find(r"__pyasc_semicolon__(\s*;)?"):
        source.edit(*match.span(), ";")


def _markers(source: Source) -> None:
    for match in source.find(
        r"__(?:(?:global|vector|cube|kfc_workspace|ubuf)__\b|(mix|pyasc_task_type|pyasc_register_tiling)__\s*\()"
    ):
        source.edit(match.start(), source.closing(match.end() - 1) if match[1] else match.end(), "")


_STEPS = (_entries, _default_tiling, _run_time_keys, _unified_buffer, _limits, _semicolons, _markers)


def read(text: str) -> Source:
    """The source with its edits noted, and its entries."""
    source = Source(text)
    for step in _STEPS:
        step(source)
    return source
