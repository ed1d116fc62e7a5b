"""How a kernel is started: `kernel<<<blocks, l2, stream>>>(...)` and `ICPU_RUN_KF(kernel, blocks, ...)` become a
`pyasc::Launch`, and a kernel that Python launches gets a `main`."""

from __future__ import annotations

import re

from ..errors import CompileError
from .dialect import Entry, Source
from .recipes import Recipe

_OPENERS = {">": "<", ")": "(", "]": "["}
_NEEDS_ITS_PARAMETER = re.compile(r"\{.*|0|__null")  # these have no type of their own


def _text(source: Source, start: int, end: int) -> str:
    return re.sub(r"\n(#.*)?", " ", source.text[start:end]).strip()


def _arguments(source: Source, opening: int) -> list[str]:
    end = source.closing(opening) - 1
    cuts, depth, angles = [opening], 0, 0
    for match in re.compile(r"->|<<|[()\[\]{},>]|(?<=\w)<").finditer(source.code, opening + 1, end):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if not depth:
            angles = max(0, angles + (match[0] == "<") - (match[0] == ">"))
            cuts += [match.start()] * (match[0] == "," and not angles)
    return [text for start, stop in zip(cuts, [*cuts[1:], end]) if (text := _text(source, start + 1, stop))]


def _opening(code: str, closing: int) -> int:
    """Within other brackets, `<` and `>` may be comparisons."""
    place, closer = closing - 1, code[closing]
    while place > 0 and code[place] not in (_OPENERS[closer], ";"):
        place = (_opening(code, place) if code[place] in (")", "]", closer) else place) - 1
    return max(place, 0)


def _kernel_start(code: str, place: int) -> int:
    """Of a name such as `a::b<T>` or `table[i]`, or of an expression in parentheses, that ends before `place`."""
    while code[place - 1].isspace():
        place -= 1
    if (closer := code[place - 1]) in _OPENERS:
        place = _opening(code, place - 1)
        return place if closer == ")" else _kernel_start(code, place)
    while code[place - 1].isalnum() or code[place - 1] in "_." or code[place - 2 : place] in ("::", "->"):
        place -= 1 + (code[place - 1] in ":>")
    return _kernel_start(code, place) if code[place - 1 : place + 2] == ">::" else place


def _launch(kernel: str, configuration: str, arguments: list[str]) -> str:
    """The host evaluates the arguments, once, and each block calls the kernel with copies."""
    evaluated = {f"pyasc{i}_": text for i, text in enumerate(arguments) if not _NEEDS_ITS_PARAMETER.fullmatch(text)}
    if len(evaluated) == len(arguments):  # then one of them may be a pack
        parameters, passed = "auto... pyasc_", "pyasc_..."
    else:
        parameters = ", ".join(f"auto {name}" for name in evaluated)
        passed = ", ".join(f"pyasc{i}_" if f"pyasc{i}_" in evaluated else text for i, text in enumerate(arguments))
    function = f"[=]({parameters}) {{ {kernel}({passed}); }}"
    return f" ::pyasc::Launch({configuration}).of({function})({', '.join(evaluated.values())})"


def rewrite(source: Source) -> None:
    for match in source.find(r"<<\s*<([^;]*?)>>\s*>\s*\("):
        start, opening = _kernel_start(source.code, match.start()), match.end() - 1
        kernel = _text(source, start, match.start())
        if not kernel.endswith("operator"):
            launch = _launch(kernel, _text(source, *match.span(1)), _arguments(source, opening))
            source.edit(start, source.closing(opening), launch)
    for match in source.find(r"__pyasc_run__\s*\("):
        kernel, *rest = _arguments(source, match.end() - 1) or [""]
        source.edit(match.start(), source.closing(match.end() - 1), _launch(kernel, "".join(rest[:1]), rest[1:]))


def _chosen(entries: list[Entry], recipe: Recipe) -> Entry:
    by_name, wanted = {entry.name: entry for entry in entries}, (recipe.entry or "").rpartition("::")[2]
    if wanted in by_name or (not wanted and len(by_name) == 1):
        return by_name.get(wanted, entries[-1])
    problem = "several kernels, so name one as the entry" if by_name and not wanted else f"no kernel {wanted}".strip()
    raise CompileError(f"{recipe.files[0]} has {problem}. Its __global__ functions are: {', '.join(by_name) or 'none'}")


def serve_entry(source: Source, recipe: Recipe) -> Entry:
    """Makes the recipe's entry the program's `main`."""
    entry = _chosen(source.entries, recipe)
    if entry.is_template:
        function = f"&{entry.name}<{', '.join(recipe.template_args)}>"
    elif recipe.template_args:
        raise CompileError(f"{entry.name} is no template, so it takes no template_args")
    else:
        function = f"static_cast<void (*)({entry.parameters})>({entry.name})"
    main = f' extern "C" int __wrap_main() {{ return ::pyasc::serve<{function}>({function}); }}'
    source.edit(entry.end, entry.end, main)
    return entry
