"""The calls that the tables cannot describe: constructors, macros, and those whose shape differs in C++."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..cpp_api.declarations import Variable
from ..ir import dtypes, ops
from ..ir.dtypes import int64
from ..ir.expr import Expr
from ..language.builder import UNSET
from ..language.cube.fractals import when
from ..language.cube.matmul import Matmul
from ..language.memory.buffers import PIPE, TBuf
from ..language.tensors import MAX_DIMS, GlobalTensor, LocalTensor, TPosition
from .calls import Calls
from .code import ADDRESS, VOID, code, converted, element, no_equivalent, opaque
from .overloads import Argument
from .values import cast_pointer, enum_text, type_of

# Each is called with the `Calls`, the call's owner and result, and its arguments by name. It may decline.
FORMS: dict[str, Callable[..., Any]] = {}
DECLINED: Any = object()

# The template arguments of each class: a parameter of its constructor, and that parameter's enum if it has one.
_TEMPLATES = {
    "TPipe": "",
    "TQue": "pos:TPosition depth",
    "TQueBind": "src:TPosition dst:TPosition depth",
    "TBuf": "pos:TPosition",
    "TBufPool": "pos:TPosition buf_id_size",
    "LocalMemAllocator": "hard:Hardware",
    "TQueSync": "src_pipe:pipe_t dst_pipe:pipe_t",
}


def _form(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FORMS.update(dict.fromkeys(names, function))
        return function

    return register


def _declare(calls: Calls, instance: Any, kind: str, /, name: str, needs_entry: bool = False) -> Any:
    vars(instance)["_cpp"] = calls.let(name, opaque(kind, shared=True), has_effect=needs_entry, needs_entry=needs_entry)
    return instance


def _listed(**values: Any) -> list[Argument]:
    return [Argument(name, value) for name, value in values.items()]


@_form(*_TEMPLATES)
def _object(calls: Calls, _: None, instance: Any, /, **given: Any) -> Any:
    name = type(instance).__name__
    parts = [part.partition(":") for part in _TEMPLATES[name].split()]
    texts = [enum_text(kind, given[key]) if kind else str(int(given[key])) for key, _, kind in parts]
    kind = f"AscendC::{name}" + f"<{', '.join(texts)}>" * bool(texts)
    return _declare(calls, instance, kind, name.removeprefix("T").lower(), needs_entry=name == "TPipe")


@_form("GlobalTensor", "LocalTensor")
def _tensor(calls: Calls, _: None, tensor: Any, /, **given: Any) -> Any:
    vars(tensor)["_cpp"] = _placed(tensor, given["addr"], given["tile_size"]) if "tile_size" in given else UNSET
    return tensor


def _placed(tensor: LocalTensor, address: Any, count: Any) -> Expr:
    kind, position = type_of(tensor), enum_text("TPosition", TPosition(tensor._position))
    return code(kind, f"{kind}({position}, $0, $1)", *[converted(value, dtypes.uint32) for value in (address, count)])


@_form("LocalTensorAuto")
def _automatic(calls: Calls, _: None, tensor: Any, /, **given: Any) -> Any:
    if PIPE.get() is not None:
        raise no_equivalent("LocalTensorAuto beside a TPipe")
    vars(tensor)["_cpp"] = _placed(tensor, tensor._span.address, tensor.GetSize())
    return tensor


@_form("ubuf")
def _ubuf(calls: Calls, _: None, pointer: Any, /, n: int, **given: Any) -> Any:
    kind = opaque(f"__ubuf__ {element(pointer.dtype)}", length=max(1, n))
    vars(pointer)["_cpp"] = code(type_of(pointer), "$0", calls.let("storage", kind, needs_entry=True))
    return pointer


@_form("block_idx", "asc_get_block_idx")
def _block_index(calls: Calls, _: None, result: Any, /) -> Any:
    return code(int64, "int64_t(block_idx)", bounds=(0, 2**16))


@_form("block_num", "asc_get_block_num")
def _block_count(calls: Calls, _: None, result: Any, /) -> Any:
    return code(int64, "int64_t(block_num)", bounds=(1, 2**16))


# Buffers


@_form("Get", "AllocTensor", "FreeTensor")
def _from_buffer(calls: Calls, buffer: Any, tensor: Any, /, **given: Any) -> Any:
    """A TBuf's tensors need no freeing, and Python's `Get` may give them a shape."""
    if not isinstance(buffer, TBuf):
        return DECLINED
    if tensor is not None:
        calls.record("Get", buffer, _listed(**{key: given[key] for key in given if key == "len"}), tensor)
    if "shape" in given:
        calls.record("SetShapeInfo", tensor, _listed(shape=tensor.GetShapeInfo()), None)
    return tensor


@_form("InitBuffer")
def _init_buffer(calls: Calls, pipe: Any, result: None, /, buf: Any = None, **given: Any) -> Any:
    return DECLINED if buf is None else calls.record("InitBuffer", pipe, _listed(que=buf, **given), None)


@_form("PopStackBuffer")
def _pop_stack_buffer(calls: Calls, _: None, tensor: Any, /, position: Any, **given: Any) -> Any:
    calls.record("PopStackBuffer", None, _listed(tensor=tensor, dtype=tensor.dtype, position=position), tensor)
    return tensor


@_form("GetUserWorkspace")
def _user_workspace(calls: Calls, _: None, result: Any, /, workspace: Any) -> Any:
    address = code(ADDRESS, "AscendC::GetUserWorkspace($0)", calls.of(workspace, dtypes.uint8))
    return calls.result("user_workspace", cast_pointer(address, result), result, is_getter=True)


@_form("SetSysWorkspace")
def _system_workspace(calls: Calls, _: None, result: None, /, workspace: Any) -> None:
    calls.run("AscendC::SetSysWorkspace($0)", calls.of(workspace, dtypes.uint8))


# Results


@_form("GetReduceMaxMinCount", "GetReduceRepeatMaxMinSpr")
def _extreme(calls: Calls, _: None, result: Any, /, **given: Any) -> Any:
    """C++ gives the index as the bits of a float."""
    value, index = calls.record("GetReduceMaxMinCount", None, _listed(**given), result)
    while index.op == "cast":
        index = index.args[0]
    return value, ops.widen(ops.bitcast(index, dtypes.integer(index.dtype.bits, signed=False)))


@_form("ScalarCast")
def _scalar_cast(calls: Calls, _: None, result: Any, /, value_in: Any, dtype: Any, round_mode: Any) -> Any:
    dtype, mode = dtypes.as_dtype(dtype), enum_text("RoundMode", round_mode)
    call = f"AscendC::ScalarCast<float, {element(dtype)}, {mode}>($0)"
    return ops.widen(code(dtype, call, converted(value_in, dtypes.float32))) if isinstance(result, Expr) else result


@_form("MrgSort")
def _merge(calls: Calls, _: None, result: None, /, **given: Any) -> Any:
    """Python's `sorted_num` may be any list."""
    if "valid_bit" not in given:
        return DECLINED
    lengths, taken = given.get("element_count_list", given.get("params")), given.get("sorted_num")
    info = (lengths, given["is_exhausted_suspension"], given["valid_bit"], given["repeat_time"])
    calls.record("MrgSort", None, _listed(dst=given["dst"], lists=given["sort_list"], info=info), None)
    if taken is not None and hasattr(taken, "__setitem__"):
        for place, count in enumerate(calls.record("GetMrgSortResult", None, [], ())):
            taken[place] = count
    return None


@_form("Broadcast", "BroadCast")
def _broadcast(calls: Calls, _: None, result: None, /, dim: Any = None, axis: Any = None, **given: Any) -> None:
    """Python finds the rank and the axis from the shapes, at run time if need be."""
    to, source = given["dst_shape"], given["src_shape"]

    def along(axis: int) -> None:
        calls.record("Broadcast", None, [*_listed(**given), *_listed(dim=len(to), axis=axis)], None)

    is_last = len(to) > 1 and ops.and_(source[-1] == 1, to[-1] != 1) if axis is None else axis == 1
    when(is_last, lambda: along(1), lambda: along(0))


# Lists of tensors


@_form("ListTensorDesc")
def _list(calls: Calls, _: None, instance: Any, /, data: Any = None, **given: Any) -> Any:
    _declare(calls, instance, "AscendC::ListTensorDesc", "list")
    if data is not None:
        calls.record("Init", instance, _listed(data=data), None)
    return instance


@_form("TensorDesc")
def _description(calls: Calls, _: None, instance: Any, /, **given: Any) -> Any:
    _declare(calls, instance, "AscendC::TensorDesc<uint8_t>", "desc")
    shape = calls.let("shape", opaque("uint64_t", length=MAX_DIMS), needs_entry=True)
    calls.run("$0.SetShapeAddr($1)", instance._cpp, shape)
    return instance


@_form("SetShapeAddr")
def _shape_address(calls: Calls, desc: Any, result: None, /, shape_ptr: Any) -> None:
    if hasattr(shape_ptr, "_cpp"):
        if shape_ptr.dtype.bits != 64:
            raise no_equivalent(f"a shape buffer of {shape_ptr.dtype}")
        calls.run("$0.SetShapeAddr((uint64_t*)$1)", desc._cpp, shape_ptr._cpp)


@_form("GetDataObj")
def _data_object(calls: Calls, desc: Any, tensor: GlobalTensor, /) -> Any:
    vars(tensor)["_cpp"] = code(opaque("AscendC::GlobalTensor<uint8_t>"), "$0.GetDataObj()", desc._cpp)
    return calls.result("tensor", calls.of(tensor), tensor, is_getter=True)


# Matmul


@_form("Matmul")
def _matmul(calls: Calls, _: None, matmul: Any, /, **given: Any) -> Any:
    operands = (matmul._a_type, matmul._b_type, matmul._c_type, matmul._bias_type)
    parts = []
    for role, it in zip(("A", "B", "C", "Bias"), operands, strict=True):
        settings = [enum_text("TPosition", it.position), enum_text("CubeFormat", it.format), element(it.dtype)]
        settings += [str(it.is_trans).lower(), enum_text("LayoutMode", it.layout)][: 2 if it.layout else it.is_trans]
        parts.append(calls.alias(f"{role}Type", f"AscendC::MatmulType<{', '.join(settings)}>"))
    if given.get("matmul_config") is not None or matmul._triangle:
        base = "CFG_MDL" if matmul._config.do_multi_data_load else "CFG_NORM"
        parts.append(calls.config("MatmulConfig", matmul._config, base))
    if matmul._triangle:
        parts += ["AscendC::MatmulCallBackFunc<>", f"AscendC::Impl::Detail::{matmul._triangle}"]
    kind = "MatmulImpl" if calls.options.cube_only else "Matmul"
    return _declare(calls, matmul, f"AscendC::{kind}<{', '.join(parts)}>", "mm")


@_form("SetWorkspace")
def _matmul_workspace(calls: Calls, matmul: Any, result: None, /, **given: Any) -> Any:
    """C++ takes an address only with its size, which Python does without."""
    address, *size = given.values()
    if size or isinstance(address, GlobalTensor):
        return DECLINED
    tensor = calls.let("space", opaque(f"AscendC::GlobalTensor<{element(address.dtype)}>"))
    calls.run("$0.SetGlobalBuffer($1)", tensor, calls.of(address))
    return calls.run("$0.SetWorkspace($1)", calls.of(matmul), tensor)


@_form("REGIST_MATMUL_OBJ")
def _register(calls: Calls, _: None, result: None, /, workspace: Any = None, **given: Any) -> None:
    """On a cube core the macro returns, so it must be in the entry."""
    pipe = given.get("pipe", PIPE.get())
    pipe = code(VOID, "GetTPipePtr()") if pipe is None else code(VOID, "&$0", calls.of(pipe))
    pairs: list[list[Expr]] = []
    for item in [value for name, value in given.items() if name != "pipe"]:
        if isinstance(item, Matmul):
            pairs.append([calls.of(item), code(VOID, "(TCubeTiling*)nullptr")])
        else:
            pairs[-1][1] = calls.argument(Variable("TCubeTiling*", "tiling"), item, {})
    if calls.options.cube_only:
        for matmul, tiling in pairs:
            calls.run("$0.SetSubBlockIdx(0)", matmul)
            calls.run("$0.Init($1, $2)", matmul, tiling, pipe, needs_entry=True)
        return
    calls.workspace = None if workspace is None else calls.of(workspace, dtypes.uint8)
    items = [item for pair in pairs for item in pair][: 1 if len(pairs) == 1 and not pairs[0][1].args else None]
    listed = ", ".join(f"${index + 1}" for index in range(len(items)))
    calls.run(f"REGIST_MATMUL_OBJ($0, GetSysWorkSpacePtr(), {listed})", pipe, *items, needs_entry=True)
