"""Turns the compiler's messages into an error at the user's line, which says so when the fault may be ours."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..cpp_api import records
from ..errors import CompileError, Frame
from ..language.spelling import suggestion
from .symbols import is_ours, remember_lines

_MAX_LINES = 40
_PLACE = re.compile(r"^(.+?):(\d+):(?:\d+:)? +(?:fatal error|error|required from|note: in instantiation)", re.MULTILINE)
_HOST = "ge|gert|fe|Ops::Base|platform_ascendc|matmul_tiling"
_UNKNOWN = re.compile(
    rf"error: (?:'(?:AscendC::)?(\w+)' (?:is not a member of '(?:AscendC|{_HOST})"
    r"|in namespace 'AscendC|was not declared"
    r"|does not name|has not been declared)"
    rf"|'[^']*(?:AscendC|pyasc|{_HOST})::[^']*'.* has no member named '(\w+)'|there are no arguments to '(\w+)'"
    rf"|no (?:member|type|template) named '(\w+)' in (?:namespace )?'(?:AscendC|{_HOST})"
    r"|(?:use of undeclared identifier"
    r"|unknown type name|no template named) '(\w+)')"
)
_NO_OVERLOAD = re.compile(r"error: no matching (?:member )?function for call to '(?:[^'(]*::)?(\w+)")
_NO_HEADER = re.compile(r"fatal error: (?:(.+): No such file|'(.+)' file not found)")
_OURS = "If Ascend C has it on Atlas A2, it is ours to add: please report it"


def _summary(messages: str, known: Iterable[str]) -> str:
    first = next((line for line in messages.splitlines() if "error: " in line), "")
    if re.search(r"no matching function for call to '(pyasc::)?serve\b", first):
        return "the entry is a template, and template_args do not fit its template parameters"
    if match := _NO_HEADER.search(first):
        return f"there is no header {match[match.lastindex or 0]}: name its folder as an include directory. {_OURS}"
    if (match := _NO_OVERLOAD.search(first)) and match[1] in known:
        return f"no form of {match[1]} in pyasc's kernel_operator.h takes these arguments. {_OURS}"
    if not (match := _UNKNOWN.search(first)):
        return "the C++ does not compile"
    name = match[match.lastindex or 0]
    if name == "__pyasc_default_tiling__":
        return "GET_TILING_DATA needs to know its struct: name it with REGISTER_TILING_DEFAULT(Struct) in the entry"
    if re.match(r"(ORIG_)?DTYPE_|FORMAT_", name):
        return f"{name} is not defined: an operator's build defines it, so pass it among the defines"
    if reason := records.refusal(name):
        return f"{name} is refused. {reason}"
    if name[0].islower() and "AscendC" not in first and not name.startswith(("asc_", "acl")):
        return "the C++ does not compile"
    if name in known and "AscendC" not in first:
        return f"{name} is not declared here: it is in kernel_operator.h, in the namespace AscendC"
    advice = suggestion(name, lambda: set(known) - {name}) or "."
    return f"neither the program nor pyasc's headers have {name}{advice} {_OURS}"


def explained(messages: str, headers: str) -> CompileError:
    """`headers` is the text of the generated ones."""
    known = set(re.findall(r"\b(?:[A-Z]|asc_)\w\w+", headers))
    frames = [Frame(file, int(line), "C++") for file, line in _PLACE.findall(messages) if not is_ours(file)][:1]
    for frame in frames:
        remember_lines(frame.file)
    if (call := _NO_OVERLOAD.search(messages)) and call[
        1
    ] in known:  # the compiler's own list is long, and names no form
        forms = re.findall(rf"(?:template (<[^{{]*?>) )?inline \S+ ({call[1]}\(.*?\))(?: const)? {{", headers)
        listed = [f"  {form.replace('(', f'{template}(', 1)}" for template, form in forms]
        start = re.split(r"\n(?:In file included|.*: note: candidate)", messages[call.end() :])[0]
        messages = "\n".join([messages[: call.end()] + start, f"The forms of {call[1]} are:", *listed])
    lines = [line[:400] for line in messages.splitlines()]
    return CompileError("\n".join([_summary(messages, known), *lines[:_MAX_LINES]]), frames=frames)
