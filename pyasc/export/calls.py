"""Records one call of the language as C++, after it has been made for its result's type and its checks."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..cpp_api.declarations import Call, Variable
from ..ir import dtypes, ops
from ..ir.dtypes import DType, int64
from ..ir.expr import Expr, Scalar, Var
from ..ir.signature import Options
from ..language.builder import UNSET
from ..language.tensors import LocalTensor, Located, Pointer, Tensor
from . import overloads
from .code import ADDRESS, VOID, Let, code, converted, device_type, element, holes, no_equivalent, opaque
from .overloads import MISSING, Argument, Match, bare, number_type
from .values import Values, cast_pointer, constant_text, enum_text, type_of

# Where Huawei's headers are narrower than the tables, which also serve programs written for other releases.
_WITHOUT_TEMP = ("Log", "Log10")
_WITH_COUNT = ("Floor", "Ceil", "Round", "Lgamma", "Digamma", "ReGlu", "ReduceXorSum")
_BY_REFERENCE = re.compile(
    r"FreeTensor|SwiGLU|CumSum|ReduceXorSum|(Un)?Pad|Sort|WelfordFinalize|\w*Transpose|(?!Rms)\w+Norm\w*"
)
_SETTERS = re.compile(
    r"Set(GlobalBuffer|Size|BufferLen|ShapeInfo|AddrWithOffset|L2CacheHint)"
)  # they change a descriptor
_CONSTANT_FOR_A_CORE = {"GetBlockIdx": (0, 2**18), "GetBlockNum": (1, 2**16), "GetSubBlockIdx": (0, 1)}
_GETTERS = re.compile(r"Get(?!TensorC|Batch|SystemCycle|Desc)\w*|Has\w+|VacantInQue|Scalar\w+|FetchEventID")
_RESULT_NAMES = {"GetValue": "value", "GetSize": "size", "AllocTensor": "local", "DeQue": "local", "Get": "local"}
_TYPED_LATER = {"SetPadValue": "DataCopyPad", "SetLoadDataPaddingValue": "LoadData"}  # by the call that uses the value


def scopes_of(owner: Any, options: Options) -> list[str]:
    if owner is None:
        return ["AscendC", "global"]
    classes = [cls.__name__ for cls in type(owner).__mro__]
    classes += ["MatmulImpl" if options.cube_only else "MatmulClient"] * ("Matmul" in classes)
    return [f"class {name}" for name in classes]


class Calls(Values):
    def __init__(self, emit: Callable[..., Any], options: Options) -> None:
        super().__init__(emit)
        self.options = options
        self.workspace: Expr | None = None  # the one that Matmuls are registered with
        self._latest_source: DType = dtypes.float32  # of a reduction, whose results Python reads with no type
        self._untyped: dict[str, tuple[Let, Scalar]] = {}

    def record(self, name: str, owner: Any, arguments: list[Argument], result: Any) -> Any:
        """The result, as C++ has it."""
        scopes = scopes_of(owner, self.options)
        candidates = overloads.overloads(name, *scopes)
        calls = [call for _, call in candidates if name not in _WITH_COUNT or "count" in call.parameters[-1].name]
        if name in _WITHOUT_TEMP:
            arguments = [argument for argument in arguments if argument.name != "temp_buffer"]
        match = overloads.best(calls, arguments, self._class_types(owner))
        if match is None:
            raise no_equivalent(f"this form of {name}" if calls else name)
        self._complete(match, arguments, result)
        is_ascend = any(scope == "AscendC" and call is match.call for scope, call in candidates)
        head = "AscendC::" * is_ascend + name + self._template(match)
        outputs: list[Var] = []
        args = self._arguments(match, outputs)
        text = f"{head}({holes(len(args))})"
        if owner is not None:
            text = f"$({len(args)}).{text}"
            args.append(
                self._changed(owner, name) if isinstance(owner, Tensor) and _SETTERS.fullmatch(name) else self.of(owner)
            )
        returned = self._issue(match, text, args, result)
        scalars = tuple(ops.widen(output) for output in outputs)
        return (scalars if isinstance(result, tuple) else scalars[0]) if scalars and result is not None else returned

    def _class_types(self, owner: Any) -> dict[str, Any]:
        if isinstance(owner, Tensor):
            return {"T": owner.dtype, "V": owner.dtype}
        parts = {"TA": "_a_type", "TB": "_b_type", "TC": "_c_type", "TBias": "_bias_type"}
        return {name: getattr(owner, part).dtype for name, part in parts.items() if hasattr(owner, part)}

    def _complete(self, match: Match, arguments: list[Argument], result: Any) -> None:
        """Works out what Python lets a call leave unsaid."""
        call, values = match.call, match.values
        tensors = [it.value for it in arguments if isinstance(it.value, LocalTensor) and it.value.dtype is not UNSET]
        for variable in call.template:
            if not variable.type and variable.name not in match.types:
                is_result = isinstance(result, Located) and variable.name in call.result
                guess = dtypes.half if "Mask" in call.name else self._latest_source if call.name[:3] == "Get" else None
                default = number_type(variable.default) or match.types.get(variable.default)
                match.types[variable.name] = result.dtype if is_result else default or guess or dtypes.float32
        for name in [name for name, value in values.items() if value is MISSING]:
            if name.lstrip("@") == "count":
                values[name] = code(int64, "int64_t($(0).GetSize())", self.of(tensors[min(1, len(tensors) - 1)]))
            elif name.lstrip("@") == "mask":
                values[name] = 0
        if "Reduce" in call.name and tensors:
            self._latest_source = tensors[-1].dtype
        if call.name in self._untyped:
            let, value = self._untyped.pop(call.name)
            assert let.value is not None
            let.value = code(
                VOID,
                re.sub("<.*>", f"<{element(tensors[0].dtype)}>", let.value.attr),
                converted(value, tensors[0].dtype),
            )

    def _template(self, match: Match) -> str:
        """Its arguments, as far as the last one that C++ would get wrong by itself."""
        texts, needed = [], 0
        for variable in match.call.template:
            value, kind = match.values.get(variable.name, MISSING), bare(variable.type)
            if not kind:
                own = match.types[variable.name]
                text = f"AscendC::Pattern::Reduce::{own.name}" if isinstance(own, enum.Enum) else element(own)
                is_default = variable.name in match.deduced or match.types.get(variable.default) is own
            elif variable.type.endswith("&"):
                is_default = value is MISSING and bool(variable.default)
                text = f"AscendC::{variable.default}" if is_default else self.config(kind, value)
            elif value is MISSING:  # Python's None, which for a flag is False
                text = "false" if kind == "bool" and match.call.name.startswith("CastDeq") else variable.default
                is_default = text == variable.default
                text = f"AscendC::{text}" if "::" in text else text
            else:
                text = constant_text(self.argument(variable, value, match.types))
                is_default = text.removeprefix("AscendC::") == variable.default
            texts.append(text)
            needed = needed if is_default else len(texts)
        return f"<{', '.join(texts[:needed])}>" if needed else ""

    def _arguments(self, match: Match, outputs: list[Var]) -> list[Expr]:
        parameters = [variable for variable in match.call.parameters if variable.type != ":="]
        while parameters and parameters[-1].default and match.values[parameters[-1].name] is MISSING:
            parameters.pop()
        args: list[Expr] = []
        for variable in parameters:
            value, kind = match.values.get(variable.name, MISSING), bare(variable.type)
            if variable.type.startswith("out ") and isinstance(value, LocalTensor):
                args.append(self._changed(value, ""))
            elif variable.type.startswith("out "):
                dtype = number_type(kind) or match.types[kind]
                dtype = opaque(device_type(dtype), length=int(variable.length)) if variable.length else dtype
                outputs.append(self.let(variable.name, dtype, None if variable.length else ops.const(0, dtype)))
                args.append(outputs[-1])
            elif value is MISSING and variable.default not in ("", "{}"):
                args.append(self._field(variable, value, match.types))
            else:
                args.append(self._lasting(match.call, variable, self.argument(variable, value, match.types)))
        return args

    def _lasting(self, call: Call, variable: Variable, value: Expr) -> Expr:
        """A variable, where Huawei's header takes a plain reference."""
        is_object = value.dtype.name.endswith((">", "Tiling", "Params", "Para"))
        if not (is_object and _BY_REFERENCE.fullmatch(call.name)):
            return value
        if isinstance(value, Var) and not getattr(value.dtype, "shared", False):
            return value
        return self.let(
            variable.name.lstrip("@_") if len(variable.name) > 2 else "operand", opaque(value.dtype.name), value
        )

    def _changed(self, tensor: Tensor, method: str) -> Var:
        """A new variable for a tensor that a call changes, as other names may stand for its old value."""
        is_new = method in ("", "SetGlobalBuffer", "SetAddrWithOffset") or getattr(tensor, "_cpp", UNSET) is UNSET
        variable = self.let(
            self.origins.name_of(tensor, "tensor"), type_of(tensor), None if is_new else self.of(tensor)
        )
        tensor._cpp = variable  # type: ignore[attr-defined]
        return variable

    def _issue(self, match: Match, text: str, args: list[Expr], result: Any) -> Any:
        name, kind = match.call.name, match.call.result
        if kind in ("", "true") or result is None:
            self.emit(let := Let(None, code(VOID, text, *args), has_effect=True, needs_entry=name == "Init"))
            if name in _TYPED_LATER:
                self._untyped[_TYPED_LATER[name]] = let, match.values["value"]
            return result
        if name in _CONSTANT_FOR_A_CORE:
            return code(int64, text, bounds=_CONSTANT_FOR_A_CORE[name])
        if isinstance(result, Pointer):
            value = cast_pointer(code(ADDRESS, text, *args), result)
        else:
            dtype = type_of(result) if isinstance(result, Located) else number_type(kind) or match.types[kind]
            value = code(dtype, text, *args)
        value = value if isinstance(result, Located) else ops.widen(value)
        return self.result(_RESULT_NAMES.get(name, "result"), value, result, is_getter=bool(_GETTERS.fullmatch(name)))

    def result(self, name: str, value: Expr, result: Any, is_getter: bool) -> Any:
        variable = Var(name, value.dtype, (value.low, value.high), varies=True)
        self.emit(Let(variable, value, reads_memory=True, has_effect=not is_getter))
        if isinstance(result, Located):
            vars(result)["_cpp"] = variable
        return result if isinstance(result, Located) else variable

    def pointer_call(self, name: str, args: Sequence[Any], result: Any) -> Any:
        """One of the C API, whose scalars have the type of its pointers."""
        dtype = next((arg.dtype for arg in args if isinstance(arg, Pointer)), None)

        def passed(value: Any) -> Expr:
            if isinstance(value, enum.Enum):
                return code(VOID, enum_text("pipe_t" if value.name[:4] == "PIPE" else type(value).__name__, value))
            if not ops.is_scalar(value):
                return self.of(value)
            return converted(value, dtype) if dtype and ops.dtype_of(value).kind == "f" else ops.lift(value)

        text, values = f"{name}({holes(len(args))})", [passed(arg) for arg in args]
        if result is None:
            return self.run(text, *values)
        return self.result("result", code(int64, f"int64_t({text})", *values), result, is_getter=True)
