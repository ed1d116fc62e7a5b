"""Operators as torch.ops."""

import numpy as np
import pytest
import torch
from sample_operators import FLOATS, add_n, double_and_transposed_triple, multiples, scale_shift, step

import pyasc
from pyasc import Attr, Input, Output

register = pyasc.torch.register
register(scale_shift, "samples::scale_shift", backward=lambda grad, shift, scale: (grad * scale, grad))
register(add_n, "samples::add_n", backward=lambda grad, xs: [grad] * len(xs))
register(step, "samples::step")
register(double_and_transposed_triple, "samples::two")
register(multiples, "samples::multiples", backward=lambda grads: sum((n + 1) * grad for n, grad in enumerate(grads)))
ops = torch.ops.samples


def test_schemas():
    assert str(ops.scale_shift.default._schema).endswith("(Tensor x, Tensor? shift=None, float scale=1.) -> Tensor")
    assert str(ops.step.default._schema).endswith('(Tensor(a0!) x, Tensor amount, str way="up") -> ()')


def test_values():
    x = torch.randn(3, 5)
    assert torch.equal(ops.scale_shift(x.T, scale=2), x.T * 2)
    assert torch.equal(ops.two(x)[1], (x + x * 2).T)
    assert torch.equal(ops.add_n(ops.multiples(x, 2)), x + x * 2)


def test_in_place_counts_as_a_change():
    x = torch.zeros(4, dtype=torch.int16)
    ops.step(x, torch.tensor(5, dtype=torch.int16))
    ops.step(x[::2], torch.ones(1, dtype=torch.int16), way="down")
    assert x.tolist() == [4, 5, 4, 5] and x._version == 2


def test_meta_tensors():
    doubled, transposed = ops.two(torch.empty(2, 3, 4, dtype=torch.half, device="meta"), [2, 0, 1])
    assert (doubled.device.type, transposed.shape, transposed.dtype) == ("meta", (4, 2, 3), torch.half)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_refusals_are_runtime_errors_too(device):
    with pytest.raises(RuntimeError, match="shift must have the shape of x") as caught:
        ops.scale_shift(torch.ones(2, device=device), torch.ones(3, device=device))
    assert isinstance(caught.value, pyasc.OperatorError)


def leaf():
    return torch.randn(3, 5, requires_grad=True)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (ops.scale_shift.default, (leaf(), leaf(), 3.0)),
        (ops.scale_shift.default, (leaf(),)),
        (ops.add_n.default, ([leaf(), leaf().detach()],)),
        (ops.multiples.default, (leaf(), 2)),
        (ops.step.default, (torch.ones(3), torch.ones(1))),
        (ops.two.default, (torch.ones(2, 3).T,)),
    ],
)
def test_opcheck(op, args):
    assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


def test_compiles_once_for_all_sizes():
    def model(x):
        y = ops.two(ops.scale_shift(x, scale=2.0))[1]
        ops.step(y, torch.ones(1))
        return y

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (torch.randn(3, 5), torch.randn(7, 4)):
            assert torch.equal(compiled(x), (x * 2 + x * 4).T + 1)


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_a_direct_call_in_compiled_code_is_only_a_graph_break():
    compiled = torch.compile(lambda x: scale_shift(x + 1, scale=4.0) + 1, backend="eager")
    assert [compiled(torch.full([13], value))[0] for value in (1.0, 2.0)] == [9, 13]


def test_backward_may_be_an_operator():
    gradient = pyasc.Operator(
        "ScaleGrad",
        inputs=[Input("dy", FLOATS)],
        outputs=[Output("dx")],
        attrs=[Attr("scale", float)],
        tiling=lambda plan, dy, dx, scale: plan.call(scale_shift, dy, scale=scale, out=dx),
    )
    scale = register(scale_shift, "samples::scale", backward=gradient)
    x = leaf()
    scale(x, scale=3).sum().backward()
    assert (x.grad == 3).all() and ops.scale_backward(torch.ones(1), 2.0) == 2
    with pytest.raises(RuntimeError, match="shift requires grad, but ScaleShift has no gradient"):
        scale(x, leaf()).sum().backward()


def test_without_a_backward_function_only_the_backward_pass_fails():
    doubled, _ = ops.two(leaf())
    with pytest.raises(RuntimeError, match="register it with a backward="):
        doubled.sum().backward()
    with pytest.raises(RuntimeError, match="grad"):
        ops.step(leaf(), torch.ones(1))


def test_every_attribute_type_and_default():
    attrs = [
        Attr("a", list[int], 1),
        Attr("b", list[list[int]], [[1], [2]]),
        Attr("c", list[float], [0.5]),
        Attr("d", str, 'a") -> \n'),
        Attr("e", pyasc.DType, pyasc.int8),
        Attr("f", float, -np.inf),
        Attr("g", bool, True),
        Attr("h", list[int], None),
        Attr("i", list[str], ["中"]),
        Attr("j", float, 1e-6),
        Attr("k", list[bool], [True]),
        Attr("m", list[int] | str, "same"),
        Attr("n", list[int], ()),
    ]
    seen = []
    op = pyasc.Operator(
        "Attrs",
        inputs=[],
        outputs=[Output("y", pyasc.bfloat16)],
        attrs=attrs,
        infer=lambda *_: 2,
        tiling=lambda plan, y, *values: (seen.append(values), plan.zero(y)),
    )
    function = register(op, "samples::attrs")
    assert torch.equal(function(), torch.zeros(2, dtype=torch.bfloat16))
    function(5, e=torch.half, n=[1, 2])
    defaults = (
        (1,),
        ((1,), (2,)),
        (0.5,),
        'a") -> \n',
        pyasc.int8,
        -np.inf,
        True,
        None,
        ("中",),
        1e-6,
        (True,),
        "same",
    )
    assert seen == [(*defaults, ()), ((5,), *defaults[1:4], pyasc.half, *defaults[5:], (1, 2))]


def test_registering_again_replaces():
    register(scale_shift, "samples::again")
    assert register(scale_shift, "samples::again")(torch.ones(1), scale=2) == 2


@pytest.mark.parametrize(
    ("args", "backward", "message"),
    [
        ((scale_shift, "plain"), None, "my_ops::scale_shift"),
        ((print, "a::b"), None, "takes a pyasc.Operator"),
        ((step, "a::b"), lambda grad: grad, "in place"),
        ((scale_shift, "a::b"), lambda ctx, grad: 0, "'grad' is none"),
    ],
)
def test_bad_registrations(args, backward, message):
    with pytest.raises((TypeError, ValueError), match=message):
        register(*args, backward=backward)


def test_a_kernel_and_a_template_may_first_run_inside_compiled_code():
    @pyasc.kernel
    def set_first(x):
        tensor = pyasc.GlobalTensor()
        tensor.SetGlobalBuffer(x)
        tensor.SetValue(0, 8.0)

    traits = pyasc.templates.OpTraits(pyasc.float32, pyasc.float32)
    double = pyasc.templates.EleWise(lambda x, y: pyasc.Muls(y, x, 2.0, y.GetSize()), traits)

    def model(x):
        x, y = x + 1, torch.empty_like(x)
        set_first[1](x)
        double(x, y)
        return y + 1

    compiled = torch.compile(model, backend="eager")
    assert [compiled(torch.ones(3)).tolist() for _ in range(3)] == [[17, 5, 5]] * 3
    with pytest.raises(pyasc.LaunchError, match="no memory"):
        torch.vmap(lambda x: double(x, x))(torch.ones(2, 8))
