"""The calls that random kernels are made of, as templates.

In a template `{d}` is a destination, `{a}` and `{b}` are sources, `{n}` is a count and `{s}` a scalar. `{D}`, `{A}` and
`{B}` are roomy tensors that keep their contents, `{m}` is a mask, `{r}` a repeat count, `{k}` a small number and `{u}`
and `{v}` are unary and binary strides. Each use of a field draws anew, except `{d}`, `{D}` and `{n}`.
"""

from typing import NamedTuple

FLOATS = ("float16", "float32")
NUMBERS = (*FLOATS, "int16", "int32")
MOVABLE = (*NUMBERS, "bfloat16", "uint16", "uint32")


class Template(NamedTuple):
    code: str
    dtypes: tuple[str, ...]


def _family(names, arguments, dtypes):
    return [Template(f"{name}({arguments})", dtypes) for name in names.split()]


def _both_forms(names, operands, strides, dtypes):
    """The count form, and the mask form."""
    return (
        _family(names, f"{{d}}, {operands}, {{n}}", dtypes),
        _family(
            names, f"{{D}}, {operands.replace('{a}', '{A}').replace('{b}', '{B}')}, {{m}}, {{r}}, {strides}", dtypes
        ),
    )


_FORMS = [
    _both_forms("Add Sub Mul Max Min", "{a}, {b}", "{v}", NUMBERS),
    _both_forms("Div", "{a}, {b}", "{v}", FLOATS),
    _both_forms("AddRelu SubRelu", "{a}, {b}", "{v}", (*FLOATS, "int16")),
    _both_forms("And Or", "{a}, {b}", "{v}", ("int16", "uint16")),
    _both_forms("Not", "{a}", "{u}", ("int16", "uint16")),
    _both_forms("Adds Muls Maxs Mins", "{a}, {s}", "{u}", NUMBERS),
    _both_forms("ShiftLeft ShiftRight", "{a}, {k}", "{u}", ("int16", "int32", "uint16", "uint32")),
    _both_forms("LeakyRelu", "{a}, {s}", "{u}", FLOATS),
    _both_forms("Abs Relu Sqrt Rsqrt Reciprocal Exp Ln", "{a}", "{u}", FLOATS),
]

# The count forms of the instructions that also have a mask form.
MASKABLE = [template for counted, _ in _FORMS for template in counted]

# These write all `n` elements of `d` without reading them.
OVERWRITING = [
    *MASKABLE,
    Template("Duplicate({d}, {s}, {n})", MOVABLE),
    Template("CreateVecIndex({d}, {k}, {n})", NUMBERS),
    *_family(
        "Sin Cos Tan Atan Asin Sinh Tanh Erf Erfc Log2 Floor Round Frac Sign Sigmoid Silu Gelu FasterGelu",
        "{d}, {a}, {n}",
        FLOATS,
    ),
    *_family("Power Fmod ReGlu GeGLU", "{d}, {a}, {b}, {n}", FLOATS),
    Template(
        "Compare(flags, {A}, {B}, {cmp}, align_up({n}, 128))\n"
        "Select({d}, flags, {a}, {b}, SELMODE.VSEL_TENSOR_TENSOR_MODE, {n})",
        FLOATS,
    ),
    Template(
        "CompareScalar(flags, {A}, {s}, {cmp}, align_up({n}, 128))\n"
        "Select({d}, flags, {a}, {s}, SELMODE.VSEL_TENSOR_SCALAR_MODE, {n})",
        FLOATS,
    ),
    Template("Select({d}, flags, {a}, {b}, SELMODE.VSEL_CMPMASK_SPR, {n})", FLOATS),
]

UPDATING = [
    Template("Axpy({d}, {a}, {s}, {n})", FLOATS),
    *_family("MulAddDst FusedMulAdd FusedMulAddRelu", "{d}, {a}, {b}, {n}", FLOATS),
    *[
        Template(f"{name}({{D}}, {{a}}, {{A}}, {{n}})\ncarried = {{D}}.GetValue(0)", FLOATS)
        for name in ("ReduceSum", "ReduceMax", "ReduceMin")
    ],
    Template("{d}.SetValue({n} - 1, {a}.GetValue({n} // 2))", MOVABLE),
    Template(
        "for j in range({n} if step == 1 else 0):\n    {d}.SetValue(j, {a}.GetValue(j) * 3)", ("int32", "float16")
    ),
    Template("for j in range(min({n}, 40)):\n    {d}.SetValue(j, {a}.GetValue({n} - 1 - j) + j)", NUMBERS),
]

STRIDED = [
    *[template for _, masked in _FORMS for template in masked],
    Template("Duplicate({D}, {s}, {m}, {r}, 1 + {k} % 2, {k})", MOVABLE),
    Template("Copy({D}, {A}, {m}, {r}, CopyRepeatParams(1, {k} % 3, {k}, {k}))", MOVABLE),
    Template("DataCopy({D}, {A}, DataCopyParams({r}, {k}, {k}, {k}))", MOVABLE),
    Template(
        "SetMaskCount()\nSetVectorMask(0, {n}, dtype={D}.dtype, mode=MaskMode.COUNTER)\n"
        "Adds({D}, {A}, {s}, 0, 1, UnaryRepeatParams(1, 1, 8, {k} % 9), is_set_mask=False)\n"
        "SetMaskNorm()\nResetMask()",
        NUMBERS,
    ),
    Template("Muls({D}, {A}, {s}, 0, {r}, {u}, is_set_mask=False)", NUMBERS),
    Template("WholeReduceSum({D}, {A}, {m}, {r}, 1 + {k} % 3, {k} % 3, {k})", FLOATS),
    *_family("WholeReduceMax WholeReduceMin", "{D}, {A}, {m}, {r}, 1, 1, {k}, ReduceOrder.ORDER_ONLY_VALUE", FLOATS),
    *_family("BlockReduceSum BlockReduceMax PairReduceSum", "{D}, {A}, {r}, {m}, 1, {k} % 3, {k}", FLOATS),
    *_family("ReduceSum ReduceMax", "{D}, {A}, {B}, {m}, {r}, {k}", FLOATS),
    Template("Compare(flags, {A}, {B}, {cmp}, {m}, {r}, {v})", FLOATS),
    Template("Select({D}, flags, {A}, {B}, SELMODE.VSEL_TENSOR_TENSOR_MODE, {m}, {r}, {v})", FLOATS),
    Template("Brcb({D}, {A}, {r}, BrcbRepeatParams(1, 8))", MOVABLE),
    Template("carried = GatherMask({D}, {A}, 1 + {k} % 7, False, 0, GatherMaskParams(1, {r}, {k}, 0))", MOVABLE),
    Template("Transpose({D}, {A})", ("float16", "int16")),
    Template("Gather({D}, table.ReinterpretCast({D}.dtype), offsets, 4 * {k}, {n})", ("int16", "int32", "uint32")),
    Template("Sort32({D}, table.ReinterpretCast({D}.dtype), offsets, {r})", ("float32",)),
    Template(
        "Gatherb({D}, table.ReinterpretCast({D}.dtype), blocks, {r}, GatherRepeatParams(1, 8))", ("uint16", "uint32")
    ),
    Template("MulCast(flags, {A}, {B}, {n})", ("float16",)),
    Template("AscendQuant(flags.ReinterpretCast(int8), {A}, {s}, {s}, {n})", FLOATS),
    Template(
        "Cast(flags.ReinterpretCast(int4), {A}, RoundMode.CAST_RINT, {n} // 2 * 2)\n"
        "Cast({D}, flags.ReinterpretCast(int4), RoundMode.CAST_NONE, {n} // 2 * 2)",
        ("float16",),
    ),
    Template(
        "TransDataTo5HD([{D}[16 * j] for j in range(16)], [{A}[32 * j] for j in range(16)], "
        "TransDataTo5HDParams(False, False, 1, 0, 0))",
        ("float16", "int16", "int32"),
    ),
    Template("Sum({D}, {A}, SumParams({r}, 48, 33 + {k}))", FLOATS),
    Template("Broadcast({D}, {A}, (4, 9 + {k}), (4, 1), dim=2, axis=1)", FLOATS),
    Template("Arange({D}, {k}, {k}, {n})", NUMBERS),
    Template("SoftMax({D}, {A}, SoftMaxTiling(), SoftMaxShapeInfo(3, 48, {r}, 36 + {k}))", FLOATS),
]

ROUNDINGS = ("RINT", "FLOOR", "CEIL", "ROUND", "TRUNC")
CASTS = {
    ("float32", "float16"): (*ROUNDINGS, "ODD", "NONE"),
    ("float32", "float32"): ROUNDINGS,
    **{("float32", to): ROUNDINGS for to in ("bfloat16", "int16", "int32", "int64")},
    **{("float16", to): ROUNDINGS for to in ("int8", "uint8", "int16", "int32")},
    ("bfloat16", "int32"): ROUNDINGS,
    ("int16", "float16"): ROUNDINGS,
    ("int32", "float32"): ROUNDINGS,
    ("int64", "float32"): ROUNDINGS,
    **dict.fromkeys(
        [
            ("float16", "float32"),
            ("bfloat16", "float32"),
            ("int8", "float16"),
            ("uint8", "float16"),
            ("int16", "float32"),
            ("int32", "int16"),
            ("int32", "int64"),
            ("int64", "int32"),
        ],
        ("NONE",),
    ),
}
