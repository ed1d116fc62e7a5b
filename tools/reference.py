"""Generates the instruction reference and the C API's stub from the definitions: `python -m tools.reference`."""

from __future__ import annotations

import dataclasses
import enum
import importlib
import inspect
import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyasc
from pyasc import _lazy

ROOT = Path(__file__).resolve().parent.parent
WIDTH = 120
FAMILIES = {
    "": "Tensors, scalars and output",
    "memory": "Memory and data movement",
    "cores": "Cores and synchronisation",
    "vector": "Vector instructions",
    "advanced": "High-level APIs",
}
INTRODUCTION = """\
# Instruction reference

Everything that a kernel can call, as `pyasc.NAME`. This page is generated from the definitions by
`python -m tools.reference`. The pointer-style calls are in [the C API](c-api.md), and the differences from a device in
[limits](limits.md).

A *block* is 32 bytes, and a *repeat* is 8 blocks. Most vector instructions end either in `count`, or in
`mask, repeat_times, repeat_params`: a mask given by position takes the place of `count`. The *pipe* is the unit that
runs an instruction on the device: V (vector), MTE2 (copy in), MTE3 (copy out) or, where none is named, S (scalar).
"""


def _value(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    text = repr(value)
    return "..." if " at 0x" in text or text.startswith("<") else text


class _Text(str):
    """A default that `inspect` prints as it is."""

    __repr__ = str.__str__


def _parameters(signature: inspect.Signature) -> str:
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=parameter.default if parameter.default is parameter.empty else _Text(_value(parameter.default)),
        )
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    glued = re.sub(r" (?=[-+*>#]+ |\d+[.)] )", "\0", text)  # at the start of a line, these would be Markdown
    return textwrap.fill(
        glued, WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    ).replace("\0", " ")


def _meaning(value: Any) -> str:
    """The docstring on one line. Outside code spans, Markdown must not take its symbols for markup."""
    parts = " ".join((inspect.getdoc(value) or "").split()).split("`")
    return "`".join(part if index % 2 else re.sub(r"([*<|])", r"\\\1", part) for index, part in enumerate(parts))


def _facts(value: Any) -> str:
    pipe, dtypes = getattr(value, "pipe", "S"), getattr(value, "dtypes", ())
    types = dtypes if isinstance(dtypes, str) else ", ".join(map(str, dtypes))
    return f" *Pipe:* {pipe}." * (pipe != "S") + f" *Types:* {types}." * bool(types)


def _is_public(cls: type) -> bool:
    return getattr(pyasc, cls.__name__, None) is cls


def _methods(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods, but for those of a base that has its own entry."""
    bases = itertools.takewhile(lambda base: base is cls or not _is_public(base), cls.__mro__)
    members = {name: member for base in reversed(list(bases)) for name, member in vars(base).items()}
    return ((name, member) for name, member in members.items() if inspect.isfunction(member) and name[0] != "_")


def _heading(name: str, value: Any) -> str:
    if isinstance(value, enum.EnumMeta) or not (inspect.isfunction(value) or inspect.isclass(value)):
        return name
    if inspect.isfunction(value):
        return name + _parameters(inspect.signature(value))
    constructor = value.__new__ if issubclass(value, tuple) else value.__init__
    text = _parameters(inspect.signature(constructor)) if inspect.isfunction(constructor) else ""
    return name + re.sub(r"\(_cls(, )?", "(", text)


def _entry(names: list[str], value: Any) -> Iterator[str]:
    name = value.__name__ if getattr(value, "__name__", "") in names else names[0]
    others = ", ".join(f"`{other}`" for other in names if other != name)
    text = _meaning(value) + _facts(value)
    if inspect.isclass(value) and _is_public(value.__base__):
        text += f" It is a `{value.__base__.__name__}`."
    if isinstance(value, enum.EnumMeta):
        text += " *Members:* " + ", ".join(f"`{member}`" for member in value.__members__) + "."
    yield _wrapped(f"**`{_heading(name, value)}`** {text}" + f" *Also spelled* {others}." * bool(others), "- ", "  ")
    if inspect.isclass(value) and not isinstance(value, enum.EnumMeta):
        for method_name, method in _methods(value):
            yield _wrapped(f"`{_heading(method_name, method)}` {_meaning(method)}{_facts(method)}", "  - ", "    ")


def _is_constant(value: Any) -> bool:
    return not callable(value) or (dataclasses.is_dataclass(value) and not inspect.isclass(value))


def _section(module: str, names: list[str]) -> Iterator[str]:
    """What one module defines. Names that only say "not supported" are listed by their reason."""
    title = re.split(r"[:.](?:\s|$)|, (?:which|as|through) ", importlib.import_module(module).__doc__ or module)[0]
    yield f"\n### {' '.join(title.split())}\n"
    spellings, refusals, constants = defaultdict(list), defaultdict(list), []
    for name in sorted(names):
        value = getattr(pyasc, name)
        if _is_constant(value):
            constants.append(f"`{name}`" + f" = {_value(value)}" * (type(value) in (int, float)))
        elif _meaning(value).startswith(("Not supported", "Not on ")):
            refusals[_meaning(value)].append(f"`{name}`")
        else:
            spellings[value].append(name)
    for value, spelled in spellings.items():
        yield from _entry(spelled, value)
    for reason, refused in refusals.items():
        yield _wrapped(f"{', '.join(refused)}. {reason}", "- ", "  ")
    if constants:
        yield _wrapped(f"Constants: {', '.join(constants)}.", "- ", "  ")


def instructions_page() -> str:
    modules = defaultdict(list)
    for name, (module, _) in _lazy.exports("pyasc", pyasc.__path__[0]).items():
        if module.startswith(("pyasc.language.", "pyasc.tiling.advanced.")):
            modules[module].append(name)
    families: dict[str, list[str]] = {title: [] for title in FAMILIES.values()}
    for module, names in sorted(modules.items()):
        folder, *inside = module.split(".")[2:]
        title = FAMILIES.get(folder if inside else "", folder.capitalize())
        families.setdefault(title, []).extend(_section(module, names))
    families["The C API"] = [
        "",
        _wrapped(
            "These are in `pyasc.c`, and [the C API](c-api.md) explains them: "
            + ", ".join(f"`{name}`" for name in dir(pyasc.c))
            + "."
        ),
    ]
    contents = [f"- [{title}](#{re.sub('[^a-z -]', '', title.lower()).replace(' ', '-')})" for title in families]
    body = [line for title, lines in families.items() for line in (f"\n## {title}", *lines)]
    return "\n".join([INTRODUCTION, *contents, *body, ""])


def _declaration(name: str, signature: inspect.Signature, doc: str) -> str:
    parameters = ", ".join(f"{parameter}: Any" for parameter in signature.parameters)
    result = {signature.empty: "None", "Scalar": "Any"}.get(signature.return_annotation, signature.return_annotation)
    head = _wrapped(f"def {name}({parameters})\0->\0{result}:\0...".replace(": ", ":\0"), later="        ")
    return f"{head[:-4]}\n" + _wrapped(f'"""{" ".join(doc.split())}"""', "    ", "    ") if doc else head


def c_stub() -> str:
    lines = [
        "# Generated by `python -m tools.reference`, so that editors can complete the calls.",
        "from typing import Any, overload",
        "",
        "from ._pointers import UbufPointer as UbufPointer",
        "",
    ]
    for name in dir(pyasc.c):
        call = getattr(pyasc.c, name)
        if inspect.isfunction(call):
            forms = getattr(call, "signatures", [inspect.signature(call)])
            for index, signature in enumerate(forms):
                lines += ["@overload"] * (len(forms) > 1) + [_declaration(name, signature, call.__doc__ * (not index))]
    return "\n".join([*lines, ""])


GENERATED = {ROOT / "docs" / "instructions.md": instructions_page, ROOT / "pyasc" / "c" / "__init__.pyi": c_stub}


def main() -> None:
    for path, generate in GENERATED.items():
        path.write_text(generate(), encoding="utf-8")
        print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
