"""What autograd and torch's memory management must be able to count on, whichever way a tensor reaches a kernel."""

import contextlib
import threading

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import pyasc
from pyasc import Input, Output, acl
from pyasc.runtime.launcher import probes
from pyasc.templates import EleWise, OpTraits

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # by torch's forward mode


@pyasc.kernel
def double(x, y):
    for i in range(4):
        y[i] = 2 * x[i]


def operator(tiling, output="y"):
    return pyasc.Operator("Twice", inputs=[Input("x")], outputs=[Output(output)], tiling=tiling)


twice = operator(lambda plan, x, y: plan.launch(double, 1, x, y))
twice_in_place = operator(lambda plan, x: plan.launch(double, 1, x.reshape(2, 2), x.reshape(2, 2)), "x")
twice_on_host = operator(lambda plan, x, y: plan.host(np.add, x, x, out=y))
template = EleWise(lambda x, y: pyasc.Add(y, x, x, x.GetSize()), OpTraits([np.float32], [np.float32]))
graph = pyasc.Graph()
graph.output(graph.node(twice, graph.input("x", (4,), pyasc.float32)))


class Subclass(torch.Tensor):
    pass


HOST_WRITERS = {
    "out": lambda x, y, stream=None: twice(x, out=y, stream=stream),
    "host step": lambda x, y, stream=None: twice_on_host(x, out=y, stream=stream),
    "executor": lambda x, y, stream=None: twice.get_workspace_size(x, y)[1].run(stream=stream),
    "graph": lambda x, y, stream=None: graph.run(x, out=y, stream=stream),
}
WRITERS = {"kernel": lambda x, y, stream=None: double[1, stream](x, y), "template": template, **HOST_WRITERS}
writers = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
host_writers = pytest.mark.parametrize("write", HOST_WRITERS.values(), ids=HOST_WRITERS)


@contextlib.contextmanager
def held_up():
    """A stream that runs nothing until the block ends."""
    gate = threading.Event()
    with pyasc.Stream() as stream:
        stream._call(gate.wait)
        try:
            yield stream
        finally:
            gate.set()


@writers
@pytest.mark.parametrize("way", ["now", "queued", "simulated", "subclass"])
def test_only_what_is_written_gets_a_new_version(write, way):
    for _ in range(3):  # the later calls are warm
        x, y = torch.ones(4), torch.zeros(4).as_subclass(Subclass if way == "subclass" else torch.Tensor)
        with {"queued": pyasc.Stream, "simulated": pyasc.simulate}.get(way, contextlib.nullcontext)() as context:
            write(x, y, stream=context if way == "queued" else None)
        assert y.tolist() == [2] * 4 and y._version > 0 and x._version == 0
        x.resize_(5000), y.resize_(5000)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: twice_in_place(x[:4]),
        lambda x: twice_in_place(x[::2]),
        lambda x: twice(x[1:5], out=x[:4]),
        lambda x: acl.memset(x, 32, 0, 32),
        lambda x: acl.memcpy(x, 32, torch.ones(8), 32),
    ],
)
def test_backward_notices_a_write_to_what_it_saved(write):
    for _ in range(3):
        weights, x = torch.ones(8, requires_grad=True), torch.ones(8)
        loss = (weights * x).sum()
        write(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        x.resize_(5000)


def test_a_refused_launch_changes_no_version():
    x, y = torch.ones(4), torch.zeros(4)
    for _ in range(2):
        double[1](x, y)
    with pytest.raises(pyasc.LaunchError):
        double[0](x, y)
    assert y._version == 2


@writers
def test_inference_tensors_and_lazy_clones_are_written(write):
    for _ in range(3):
        with torch.inference_mode():
            write(torch.ones(4), y := torch.zeros(4))
        original = torch.zeros(4)
        write(y, clone := original._lazy_clone())
        assert clone.tolist() == [4] * 4 and not original.any()


def test_a_parameter_is_updated_natively_only_without_grad(monkeypatch):
    weights = torch.nn.Parameter(torch.ones(4))
    with torch.no_grad():
        double[1](weights, weights)
        with monkeypatch.context() as patch:
            patch.setattr(pyasc.Kernel, "_launch_slowly", None)
            double[1](weights, weights)
    assert weights.tolist() == [4] * 4 and weights._version == 2
    with pytest.raises(pyasc.LaunchError, match="requires grad"):
        double[1](weights, weights)


def negated(value):
    return torch.full([4], -value * 1j, dtype=torch.complex64).conj().imag


@host_writers
@pytest.mark.parametrize("make", [negated, lambda value: torch._neg_view(torch.full([4], -value))])
def test_the_negative_bit_is_honoured(write, make):
    for x, y in [(make(3.0), torch.zeros(4)), (torch.full([4], 3.0), make(0.0)), (make(3.0), make(0.0))] * 2:
        write(x, y)
        assert y.tolist() == [6] * 4
    assert twice_in_place(x := make(3.0)) is x and x.tolist() == [6] * 4
    with pytest.raises(acl.AclError, match="negated"):
        acl.memset(x, 16, 0, 16)


@writers
@pytest.mark.parametrize("dual", [0, 1])
def test_a_tangent_is_never_dropped(write, dual):
    for _ in range(2):
        write(torch.ones(4), torch.ones(4))
    with forward_ad.dual_level():
        tensors = [torch.ones(4), torch.ones(4)]
        write(*tensors)
        tensors[dual] = forward_ad.make_dual(torch.ones(4), torch.ones(4))
        with pytest.raises(pyasc.LaunchError, match="tangent"):
            write(*tensors)


@writers
@pytest.mark.parametrize(
    "change",
    [
        lambda x: setattr(x, "data", x.half()),
        torch.Tensor.set_,
        lambda x: x.resize_(1 << 16),
        torch.Tensor.share_memory_,
    ],
    ids=["half", "set_", "resize_", "share_memory_"],
)
def test_a_queued_tensor_may_lose_or_move_its_memory(write, change):
    for _ in range(3):
        whole, y = torch.full([8], 3.0), torch.zeros(4)
        x = whole[4:].data
        del whole
        with held_up() as stream:
            write(x, y, stream=stream)
            change(x)
            y.share_memory_()
            litter = [torch.full([8], 9.0) for _ in range(20)]
        assert y.tolist() == [6] * 4 and all((tensor == 9).all() for tensor in litter)


@writers
def test_a_queued_tensor_whose_storage_is_freed_fails_the_stream(write):
    for _ in range(2):
        with pytest.raises((pyasc.LaunchError, ValueError), match="freed|no memory"), held_up() as stream:
            write(torch.ones(4), y := torch.zeros(4), stream=stream)
            y.untyped_storage().resize_(0)


@pyasc.kernel
def multiply(a, b, y, size):
    for i in range(size):
        y[i] = float(a[i]) * float(b[i])


FLOATS = [pyasc.float32, pyasc.bfloat16]
times = pyasc.Operator(
    "Times",
    inputs=[Input("a", FLOATS), Input("b", FLOATS)],
    outputs=[Output("y")],
    tiling=lambda plan, a, b, y: plan.launch(multiply, 1, a, b, y, y.size),
)

product = pyasc.torch.register(times, "safety::product", backward=lambda grad, a, b: (grad * b, grad * a))
in_place = pyasc.torch.register(twice_in_place, "safety::twice_")


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_a_registered_operator_under_function_transforms():
    x, grad = torch.tensor([1.0, 2.0, 3.0]), torch.func.grad

    def cube(x):
        return product(product(x, x), x).sum()

    assert torch.equal(grad(cube)(x), 3 * x**2)
    assert torch.equal(grad(lambda x: grad(cube)(x).sum())(x), 6 * x)
    assert torch.equal(torch.func.jacrev(lambda x: product(x, x))(x), torch.diag(2 * x))
    assert torch.equal(torch.vmap(grad(cube))(rows := torch.stack([x, -2 * x])), 3 * rows**2)
    weights = torch.ones(3, requires_grad=True)
    grad(lambda x: product(x, weights).sin().sum())(x).sum().backward()
    assert torch.allclose(weights.grad, x.cos() - x * x.sin())
    with pytest.raises(pyasc.OperatorError, match="in place"):
        grad(lambda x: (in_place(y := x + 1), y.sum())[1])(torch.ones(4))


def test_a_registered_operator_refuses_forward_mode():
    x = torch.ones(4)
    with forward_ad.dual_level(), pytest.raises(pyasc.OperatorError, match="forward-mode"):
        product(forward_ad.make_dual(x, x), x)
    for transform in (torch.func.jacfwd, torch.func.hessian):
        with pytest.raises(pyasc.OperatorError, match="forward-mode"):
            transform(lambda x: product(x, x).sum())(x)


def test_a_registered_in_place_operator_counts_a_write_through_a_view():
    in_place(x := torch.ones(4))
    assert x.tolist() == [2] * 4 and x._version == 1


def test_autocast_casts_only_what_the_operator_refuses():
    only_float = pyasc.Operator(
        "OnlyFloat", inputs=[Input("x", [pyasc.float32])], outputs=[Output("y")], tiling=twice._tiling
    )
    registered = pyasc.torch.register(only_float, "safety::only_float", backward=lambda grad: 2 * grad)
    weights, scale = torch.eye(4, requires_grad=True), torch.full([1, 4], 3.0, requires_grad=True)
    with torch.autocast("cpu"):
        low = torch.ones(1, 4) @ weights
        assert low.dtype == product(low, low).dtype == torch.bfloat16
        y = product(low, scale) + registered(low)
        with pytest.raises(pyasc.OperatorError, match="int64"):
            registered(torch.arange(4))
    y.sum().backward()
    assert y.dtype == torch.float32 and (y == 5).all() and (weights.grad == 5).all() and (scale.grad == 1).all()


@pytest.mark.parametrize("mode", [torch.inference_mode, torch._C._AutoDispatchBelowADInplaceOrView])
def test_the_first_launch_may_be_in_any_mode(mode):
    """Or all later ones would be bound in Python."""
    with mode():
        layout = probes.torch_layout.__wrapped__(torch)
    assert bool(layout) == hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
