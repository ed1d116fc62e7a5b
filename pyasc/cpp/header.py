"""Writes the generated part of our headers: a line of C++ for each declaration, which forwards the call to Python."""

from __future__ import annotations

import collections
import inspect
import re
from collections.abc import Iterator

from ..cpp_api import records
from ..cpp_api.declarations import Call, Config, Entry, Enum, Struct, Variable, types

_ORDER = (Enum, Struct, Variable, str)  # in which types.h declares them
_INTRODUCTION = "namespace AscendC {\ntemplate <class T> class LocalTensor;\n}"


def written_out(text: str) -> str:
    """With the tables' short names of types as C++ has them."""
    text = re.sub(r"\b([ui])(8|16|32|64)\b(?![\w(])", lambda m: f"{'u' * (m[1] == 'u')}int{m[2]}_t", text)
    text = re.sub(r"\b([LG])<(\w+)>", lambda m: f"const {'Local' if m[1] == 'L' else 'Global'}Tensor<{m[2]}>&", text)
    return re.sub(r"\b(S|Type)<", lambda m: "pyasc::Same<" if m[1] == "S" else "pyasc::Type<", text)


def _name(variable: Variable) -> str:
    return variable.name.lstrip("@").split("|")[0]


def _template(names: list[str]) -> str:
    return f"template <{', '.join(names)}> " if names else ""


def _enum(enum: Enum) -> str:
    members = ", ".join(f"{name} = {value}" for name, value in enum.members.items())
    put = f'inline void put(pyasc::Wire, {enum.name} e) {{ pyasc::putList("enum", "{enum.name}", int(e)); }}'
    return f"enum {'class ' * enum.is_scoped}{enum.name} {{ {members} }}; {put}"


def _sent(variable: Variable) -> str:
    return f"pyasc::items({_name(variable)}, {variable.length})" if variable.length else _name(variable)


def _struct(struct: Struct) -> str:
    members, fields = [], {_name(field): field for field in struct.fields}
    for name, field in fields.items():
        member = f"{field.type} {name}{field.length and f'[{field.length}]'} = {field.default or '{}'};"
        synonym = field.name.partition("|")[2]
        members.append(f"union {{ {member} {field.type} {synonym}; }};" if synonym else member)
    for names in struct.constructors:
        parameters = ", ".join(f"const {fields[n].type} {n}_{'[]' * bool(fields[n].length)}" for n in names)
        steps = [
            f"for (int i = 0; i < {fields[n].length}; ++i) {n}[i] = {n}_[i];" if fields[n].length else f"{n} = {n}_;"
            for n in names
        ]
        members.append(f"constexpr {struct.name}({parameters}) {{ {' '.join(steps)} }}")
    members += [f"constexpr {struct.name}() {{}}"] * bool(struct.constructors)
    # As a template, its body costs nothing unless it is used.
    values = ", ".join(_sent(field._replace(name=f"s.{name}")) for name, field in fields.items())
    members.append(
        f'template <class S_> static void put_(const S_& s) {{ pyasc::putList("struct", "{struct.name}", {values}); }}'
    )
    template = _template([f"class {name}" for name in re.findall(r"\w+", struct.template)])
    return f"{template}struct {struct.name} {{ {' '.join(members)} }};"


def _keyword(variable: Variable, target: str) -> str | None:
    """None if Python has no use for it."""
    choices = variable.name.lstrip("@").split("|")
    if len(choices) == 1:
        return None if choices[0].startswith("_") else choices[0]
    known = inspect.signature(function).parameters if callable(function := records.find(target)) else {}
    return next((choice for choice in choices if choice in known), None)


def _body(call: Call, scope: str, returned: str) -> str:
    is_method = scope.startswith("class")
    target = call.target or "." * is_method + call.name
    positional, keywords, outputs = ["twin()"] * is_method, {}, []
    for variable in [*call.parameters, *[v._replace(name=f"@{v.name}") for v in call.template if v.type]]:
        value = variable.default if variable.type == ":=" else _sent(variable)
        if variable.type.startswith("out "):
            outputs += [f"{_name(variable)}[{i}]" for i in range(int(variable.length or 0))] or [_name(variable)]
        elif (keyword := _keyword(variable, target)) and variable.name.startswith("@"):
            keywords[keyword] = value
        elif keyword is not None:
            positional.append(value)
    arguments = ", ".join([f'"{" ".join([target, *keywords])}"', *positional, *keywords.values()])
    if any(variable.type == "out LocalTensor<T>&" for variable in call.parameters):
        body = f"{outputs[0]} = LocalTensor<T>(pyasc::make({arguments}));"
    elif outputs:
        body = f"pyasc::ask({arguments}).into({', '.join(outputs)});"
    elif call.result.startswith("L<"):
        body = f"return {returned}(pyasc::make({arguments}));"
    elif call.result.startswith("G<"):
        body = f"return {returned}(pyasc::ask({arguments}));"
    elif call.result in ("", "true"):
        waits = scope.startswith("class Matmul")  # as it may have callbacks to run meanwhile
        body = f"pyasc::{'ask' if waits else 'call'}({arguments});"
    else:
        body = f"return pyasc::ask({arguments}).template get<{returned}>();"
    return body + " return true;" * (call.result == "true")


def _parameter(variable: Variable, structs: set[str]) -> str:
    kind = variable.type.removeprefix("out ")
    kind = f"const {kind}&" if kind.partition("<")[0] in structs else kind
    default = variable.default and f" = {variable.default}"
    return f"{kind or 'class'} {_name(variable)}{'[]' * bool(variable.length)}{default}"


def _call(call: Call, scope: str, structs: set[str]) -> str:
    kind = scope.partition(" ")[0]
    result = {"": "void", "true": "bool"}.get(call.result, call.result)
    result = re.sub(r"^([LG])<", lambda match: "LocalTensor<" if match[1] == "L" else "GlobalTensor<", result)
    template = _template([_parameter(variable, set()) for variable in call.template])
    parameters = ", ".join(_parameter(variable, structs) for variable in call.parameters if variable.type != ":=")
    head = f"{template}{'static' if kind == 'static' else 'inline'} {result} {call.name}({parameters})"
    return f"{head}{' const' * (kind == 'class')} {{ {_body(call, scope, result)} }}"


def _configs(configs: list[Config]) -> Iterator[str]:
    fields = {name: [field.name for field in it.fields] for name, it in types().items() if isinstance(it, Struct)}
    for name, flag, options in configs:
        parameters = ", ".join(f"decltype(MatmulConfig::{o.name}) {o.name} = {o.default or '{}'}" for o in options)
        steps = " ".join(f"c.{option.name} = {option.name};" for option in options)
        yield f"constexpr MatmulConfig {name}({parameters}) {{ MatmulConfig c; c.{flag} = true; {steps} return c; }}"
    for part in (name for name in fields if re.fullmatch(r"Matmul\w+Params", name)):
        steps = " ".join(f"c.{name} = part.{name};" for name in fields[part])
        yield f"namespace pyasc {{ constexpr void overwrite(MatmulConfig& c, const {part}& part) {{ {steps} }} }}"


def declaration(scope: str, entry: Entry, structs: set[str]) -> str:
    if isinstance(entry, Call):
        text = _call(entry, scope, structs)
    elif isinstance(entry, Variable):
        text = f"inline constexpr {entry.type} {entry.name} = {entry.default};"
    else:
        text = _enum(entry) if isinstance(entry, Enum) else _struct(entry) if isinstance(entry, Struct) else f"{entry};"
    if scope == "tiling" and isinstance(entry, Struct):
        return f"namespace AscendC::tiling {{ {text} }} using AscendC::tiling::{entry.name}; " + declaration(
            "AscendC", f"using ::{entry.name}", structs
        )
    if scope == "global":
        return f"{text} namespace AscendC {{ using ::{getattr(entry, 'name', '')}; }}"
    return f"namespace AscendC {{ {text} }}" if scope == "AscendC" else text


def files() -> dict[str, str]:
    """The text of each generated header, by its path."""
    entries = records.entries()
    structs = {"ShapeInfo", *[entry.name for _, entry in entries if isinstance(entry, Struct)]}
    lines: dict[str, list[str]] = collections.defaultdict(list, types=[_INTRODUCTION])
    for kind in (*_ORDER, Call):
        for scope, entry in entries:
            if isinstance(entry, kind):
                file = scope.partition(" ")[2] or ("calls" if kind is Call else "types")
                lines[file].append(declaration(scope, entry, structs))
    lines["configs"] += _configs([entry for _, entry in entries if isinstance(entry, Config)])
    for name, has_result in records.pointer_calls():
        body = (
            f'return pyasc::ask("{name}", a...).template get<i64>();' if has_result else f'pyasc::call("{name}", a...);'
        )
        lines["pointer_calls"].append(
            f"template <class... A> {'i64' if has_result else 'void'} {name}(A... a) {{ {body} }}"
        )
    return {
        f"generated/{name}.h": "#pragma once\n" * (name == "types") + written_out("\n".join(text)) + "\n"
        for name, text in lines.items()
    }
