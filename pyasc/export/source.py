"""One kernel variant as an Ascend C source file."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import bool_
from ..ir.expr import Var
from ..ir.program import Program
from ..ir.statements import Body, If, altered, rewrite, walk
from ..jit.tracer import room_to_recurse, trace
from ..jit.tracer.scopes import Function as Definition
from ..jit.tracer.statements import Tracer
from ..jit.variant import Variant
from . import names
from .cleanup import mentions, pruned
from .code import ADDRESS, VOID, Helper, Let, Opaque, code, device_type, holes, variables
from .expressions import support
from .functions import Function, wrapped
from .parameters import Parameters
from .recorder import Recorder

_MAX_RESULTS, _MAX_PARAMETERS = 3, 16  # a helper with more is clearer written out in its caller


def _recorded(variant: Variant, parameters: Parameters) -> tuple[Program, Recorder]:
    dialect = variant.new_tracer or Tracer
    dialect, options = (dialect.func, dialect.keywords) if isinstance(dialect, functools.partial) else (dialect, {})
    cls = Recorder if dialect is Tracer else type("Recorder", (dialect, Recorder), {})  # type: ignore[arg-type]
    recorders: list[Recorder] = []

    def new_tracer(*args: Any) -> Recorder:
        recorders.append(cls(*args, **options))
        recorders[-1].entry = parameters
        return recorders[-1]

    program, _ = trace(variant.function, variant.signature, variant.program.options, new_tracer)
    return program, next(recorder for recorder in recorders if recorder.body is program.body)


def _by_kind_of_core(program: Program) -> Body:
    """A mixed kernel is traced once for each kind, under a test of its instance's number."""
    return [
        altered(statement, condition=code(bool_, "ASCEND_IS_AIV"))
        if isinstance(statement, If) and program.block_index in set(variables([statement.condition]))
        else statement
        for statement in program.body
    ]


def _parameter(variable: Var, name: str, is_result: bool, is_input: bool = False) -> str:
    dtype = variable.dtype
    if isinstance(dtype, Opaque) and dtype.length:
        return f"{dtype.element}* {name}"
    is_reference = is_result or (isinstance(dtype, Opaque) and dtype.shared)
    return f"{'const ' * (is_input and is_reference)}{device_type(dtype)}{'&' * is_reference} {name}"


class Source:
    """`name` is the entry's. All else but its launcher is in `namespace`, so that sources can be included together."""

    @room_to_recurse()
    def __init__(self, variant: Variant, name: str = "") -> None:
        self.name = name or names.identifier(variant.program.name)
        self.namespace = f"{self.name.rstrip('_')}_impl"
        self.launcher = f"{self.name.rstrip('_')}_launch"
        self._variant, variadic = variant, Definition.of(variant.function).node.args.vararg  # type: ignore[arg-type]
        self.parameters = Parameters(
            variant.signature, variadic.arg if variadic else "", variant.program.options.c_scalars
        )
        self._functions: dict[str, str] = {}  # each one's text with no name, and that name
        self._overloads: set[tuple[str, tuple[str, ...]]] = set()
        try:
            program, self._recorder = _recorded(variant, self.parameters)
            self._taken = {
                self.name,
                self.namespace,
                *support(),
                *self.parameters.structs,
                *self._recorder.calls.names(),
            }
            self.text = self._text(pruned(_by_kind_of_core(program)))
        except CompileError as error:
            error.kernel = variant.program.name
            raise

    # Functions

    def _outlined(self, body: Body, hints: dict[Var, str], called: set[str]) -> Body:
        """The body with a call in place of each helper, or else with the helper's own statements."""
        result: Body = []
        for statement in body:
            if not isinstance(statement, Helper):
                result.append(rewrite(statement, lambda inner: self._outlined(inner, hints, called)))
            elif (call := self._call(statement, called)) is not None:
                result += call
            else:
                hints.update({variable: name for variable, name in statement.names.items() if variable not in hints})
                result += self._outlined(statement.body, hints, called)
        return result

    def _call(self, helper: Helper, called: set[str]) -> Body | None:
        counts = mentions(helper.body)
        written = {variable for statement in walk(helper.body) for variable in statement.defines}
        shared = [variable for variable, count in counts.items() if count < self._total[variable]]
        results = dict.fromkeys(variable for variable in shared if variable in written)
        if (
            not re.fullmatch(r"(?!__)\w+", helper.name)
            or len(results) > _MAX_RESULTS
            or len(shared) > _MAX_PARAMETERS
            or any(getattr(statement, "needs_entry", False) for statement in walk(helper.body))
        ):
            return None
        returned = next((it for it in results if len(results) == 1 and not getattr(it.dtype, "shared", False)), None)
        order = {variable: place for place, variable in enumerate(helper.names)}
        given = sorted(
            (it for it in shared if it is not returned), key=lambda it: (it in results, order.get(it, len(order)))
        )
        outer = self._recorder.outer_names
        hints, inner = {it: outer[it] for it in given if it in outer} | helper.names, set[str]()
        body = self._outlined(helper.body, hints, inner)
        function = Function(body, given, returned, hints, self._taken | inner)
        listed = [
            _parameter(it, name, it in results, self._is_input(it))
            for it, name in zip(given, function.parameters, strict=True)
        ]
        result_type = VOID if returned is None else returned.dtype
        head = f"__aicore__ inline {device_type(result_type)} \0({', '.join(listed)})"
        name = self._define(helper.name, given, "\n".join([head, "{", *function.lines(), "}"]))
        called.add(name)
        call = code(result_type, f"{name}({holes(len(given))})", *given)
        has_effect = any(getattr(it, "has_effect", False) for it in walk(helper.body)) or returned is None
        statements = [Let(it, None) for it in results if it is not returned]
        return [*statements, altered(Let(returned, call, reads_memory=True, has_effect=has_effect), site=helper.site)]

    def _is_input(self, variable: Var) -> bool:
        return variable in set(self.parameters.variables)

    def _define(self, wanted: str, given: list[Var], text: str) -> str:
        """Versions of a function share its name if their tensors and queues tell them apart."""
        name = self._functions.get(key := f"{wanted}\n{text}")
        if name is None:
            kinds = tuple(device_type(it.dtype) if "AscendC::" in device_type(it.dtype) else "" for it in given)
            used = {name for name, others in self._overloads if others == kinds}
            name = self._functions[key] = names.unique(names.identifier(wanted), used | self._taken)
            self._overloads.add((name, kinds))
        return name

    def _definitions(self) -> Iterator[str]:
        for key, name in self._functions.items():
            head, _, rest = key.partition("\n")[2].replace("\0", name).partition("\n")
            yield f"{wrapped(head)}\n{rest}"

    # The file

    def _text(self, body: Body) -> str:
        given, calls = self.parameters.variables, self._recorder.calls
        guards = [
            Let(
                None,
                code(VOID, 'ascendc_assert($0, "this source is for one value of each constant\\n")', ops.eq(*pair)),
                has_effect=True,
            )
            for pair in self.parameters.fixed()
        ]
        self._total = mentions(body) + Counter(given)
        hints, called = (
            {**self._recorder.helpers[0].names, **{it: field.name for it, field in zip(given, self.parameters.fields)}},
            set[str](),
        )
        body = self._outlined([*guards, *body], hints, called)
        entry = Function(body, given, None, hints, self._taken | called | {"blocks", "stream"})
        lines = entry.lines()
        inside = [*self.parameters.definitions(), *calls.definitions(), *self._definitions()]
        inside = [*_needed_support("\n".join([*inside, *lines])), *inside]
        workspaces = [] if calls.workspace is None else list(variables([calls.workspace]))
        listed = [
            "__kfc_workspace__ " * any(it is other for other in workspaces) + f"{self.type_of(it)} {name}"
            for it, name in zip(given, entry.parameters, strict=True)
        ]
        head = f"__global__ {self.kind} void {self.name}({', '.join(listed)})"
        lines = [f"    using namespace {self.namespace};"] * bool(inside) + lines
        parts = [
            self._heading("\n".join([*inside, *lines])),
            *[f"namespace {self.namespace} {{", *inside, f"}}  // namespace {self.namespace}"] * bool(inside),
            "\n".join([wrapped(head), "{", *lines, "}"]),
            self._launcher(entry.parameters),
            "\n".join(f'#pragma pop_macro("{name}")' for name in self.parameters.macros()),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def type_of(self, value: Any) -> str:
        """That of a parameter or a field, outside the namespace."""
        name = device_type(value.dtype)
        return f"{self.namespace}::{name}" if name in self.parameters.structs else name

    @property
    def kind(self) -> str:
        program = self._variant.program
        if program.options.is_mixed:
            return f"__mix__(1, {program.options.task_ratio})"
        if program.options.cube_only:
            return "__cube__"
        return f"__mix__(1, {program.instances_per_block})" if program.instances_per_block > 1 else "__vector__"

    def _heading(self, text: str) -> str:
        lines = [f"// {names.quoted(self._variant.program.name)}, exported by pyasc for one set of argument types."]
        if not self._variant.program.options.auto_sync:
            lines.append("// It needs none of the compiler's barriers, so it may be built with --cce-auto-sync=off.")
        if "REGIST_MATMUL_OBJ(" in text and self._recorder.calls.workspace is None:
            lines.append("// On a device, Matmul needs a workspace: give the kernel one, and register it with that.")
        headers = ["kernel_operator.h", *["lib/matmul_intf.h"] * ("AscendC::MatmulType" in text)]
        headers += ["c_api/asc_simd.h"] * bool(re.search(r"\basc_\w+\(", text))
        return "\n".join([*lines, *[f'#include "{header}"' for header in headers]])

    def _launcher(self, parameters: list[str]) -> str:
        pairs = list(zip(self.parameters.variables, parameters, strict=True))
        listed = [f"{'uint8_t*' if it.dtype is ADDRESS else self.type_of(it)} {name}" for it, name in pairs]
        head = f'extern "C" void {self.launcher}({", ".join(["uint32_t blocks", "void* stream", *listed])})'
        launch = f"    {self.name}<<<blocks, nullptr, stream>>>({', '.join(parameters)});"
        return "\n".join([wrapped(head), "{", wrapped(launch), "}"])


def _needed_support(text: str) -> list[str]:
    needed: list[str] = []
    for name, definition in reversed(support().items()):
        if re.search(rf"\b{name}[(<]", "\n".join([text, *needed])):
            needed.insert(0, definition)
    return needed
