"""A complete operator and its gradient, which train a small PyTorch model along PyTorch's own loss curve."""

import torch

import pyasc
from pyasc import Input, Output, float32
from pyasc.templates import EleWise, OpTraits


def forward_tile(gate, up, y):
    pyasc.Silu(y, gate, y.GetSize())
    pyasc.Mul(y, y, up, y.GetSize())


def backward_tile(dy, gate, up, d_gate, d_up, sigmoid, silu):
    n = dy.GetSize()
    pyasc.Sigmoid(sigmoid, gate, n)
    pyasc.Mul(silu, gate, sigmoid, n)
    pyasc.Mul(d_up, dy, silu, n)
    # silu' = sigmoid + silu - silu * sigmoid
    pyasc.Add(d_gate, sigmoid, silu, n)
    pyasc.Mul(silu, silu, sigmoid, n)
    pyasc.Sub(d_gate, d_gate, silu, n)
    pyasc.Mul(d_gate, d_gate, up, n)
    pyasc.Mul(d_gate, d_gate, dy, n)


forward = EleWise(forward_tile, OpTraits(inputs=[float32] * 2, outputs=[float32]))
backward = EleWise(backward_tile, OpTraits(inputs=[float32] * 3, outputs=[float32] * 2, temps=[float32] * 2))


def same_shapes(*inputs):
    if any(tensor.shape != inputs[0].shape for tensor in inputs):
        raise ValueError(f"the inputs must have one shape, not {inputs}")


swiglu = pyasc.Operator(
    "SwiGlu",
    inputs=[Input("gate", float32), Input("up", float32)],
    outputs=[Output("y")],
    infer=same_shapes,
    tiling=lambda plan, *tensors: plan.call(forward, *tensors),
)

swiglu_grad = pyasc.Operator(
    "SwiGluGrad",
    inputs=[Input("dy", float32), Input("gate", float32), Input("up", float32)],
    outputs=[Output("d_gate"), Output("d_up")],
    infer=same_shapes,
    tiling=lambda plan, *tensors: plan.call(backward, *tensors),
)

pyasc.torch.register(swiglu, "example::swiglu", backward=swiglu_grad)


def train(activation, steps=60):
    """The losses of a two-layer network that learns a product of sines."""
    torch.manual_seed(0)
    x = torch.randn(256, 8)
    target = torch.sin(x[:, :1]) * torch.sin(x[:, 1:2])
    expand, project = torch.nn.Linear(8, 64), torch.nn.Linear(32, 1)
    optimizer = torch.optim.SGD([*expand.parameters(), *project.parameters()], lr=0.1, momentum=0.8)
    losses = []
    for _ in range(steps):
        loss = torch.nn.functional.mse_loss(project(activation(*expand(x).chunk(2, dim=1))), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


if __name__ == "__main__":
    ours = train(torch.ops.example.swiglu)
    theirs = train(lambda gate, up: torch.nn.functional.silu(gate) * up)
    print("step  pyasc     PyTorch")
    for step in range(0, len(ours), 10):
        print(f"{step:4}  {ours[step]:.6f}  {theirs[step]:.6f}")
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
    assert ours[-1] < ours[0] / 4
