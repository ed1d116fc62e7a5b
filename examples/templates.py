"""Ten operators built from templates, each checked against NumPy."""

import numpy as np

import pyasc
from pyasc import float32, int32
from pyasc.templates import SUM, Broadcast, EleWise, OpTraits, Pool, Reduce

UNARY, BINARY = OpTraits(float32, float32), OpTraits((float32, float32), float32)


def add_tile(x, y, z):
    pyasc.Add(z, x, y, z.GetSize())


def sinh_tile(x, y, rising, falling):
    n = y.GetSize()
    pyasc.Exp(rising, x, n)
    pyasc.Muls(falling, x, -1.0, n)
    pyasc.Exp(falling, falling, n)
    pyasc.Sub(y, rising, falling, n)
    pyasc.Muls(y, y, 0.5, n)


def twice_plus_or_minus(a, b, c, twice, plus):
    pyasc.Muls(twice, a, 2.0, c.GetSize())
    if plus:
        pyasc.Add(c, twice, b, c.GetSize())
    else:
        pyasc.Sub(c, twice, b, c.GetSize())


def tanh_grad_tile(dy, y, dx):
    n = dx.GetSize()
    pyasc.Mul(y, y, y, n)
    pyasc.Mul(y, y, dy, n)
    pyasc.Sub(dx, dy, y, n)


def plus_one(x, y):
    pyasc.Adds(y, x, 1.0, y.GetSize())


def relu(x, y):
    pyasc.Relu(y, x, y.GetSize())


def scaled_product(t1, t2, product, value):
    pyasc.Mul(product, t1, t2, product.GetSize())
    pyasc.Muls(product, product, value, product.GetSize())


def add_input(product, addend, out, value):
    add_tile(product, addend, out)


PITCH = 8 + 16 + 8  # of the edge detector's window


def edge_tile(x, y, offsets):
    """min(|the right neighbours' sum - the left neighbours' sum| / 3, 255), over three rows."""
    n = 16 * PITCH
    centre, byte_offsets = y[PITCH:], offsets.ReinterpretCast(pyasc.uint32)
    pyasc.Add(centre, x, x[PITCH:], n)
    pyasc.Add(centre, centre, x[2 * PITCH :], n)
    # Vector operands start on 32 bytes, so Gather does the shifts by one element. The margins absorb the ends.
    pyasc.CreateVecIndex(offsets, 0, n - 2)
    pyasc.Muls(offsets, offsets, 4, n - 2)
    pyasc.Gather(x, centre, byte_offsets, 2 * 4, n - 2)
    pyasc.Sub(x, x, centre, n - 2)
    pyasc.Gather(centre[8:], x, byte_offsets, 7 * 4, n - 16)
    pyasc.Abs(centre[8:], centre[8:], n - 16)
    pyasc.Muls(centre[8:], centre[8:], 1 / 3, n - 16)
    pyasc.Mins(centre[8:], centre[8:], 255.0, n - 16)


add = EleWise(add_tile, BINARY)
sinh = EleWise(sinh_tile, OpTraits(float32, float32, temps=(float32, float32)))
add_with_scalar = EleWise(twice_plus_or_minus, OpTraits((float32, float32), float32, temps=float32))
tanh_grad = EleWise(tanh_grad_tile, BINARY, single_core_base_line=1024)
reduce_sum = Reduce(SUM, UNARY)
relu_with_reduce_sum = Reduce(SUM, UNARY, pre=plus_one, post=relu)
broadcast_to = Broadcast(UNARY)
add_with_broadcast = Broadcast(UNARY, post=add)
addcmul = Broadcast(UNARY, pre=EleWise(scaled_product, BINARY), post=EleWise(add_input, BINARY))
edge = Pool(edge_tile, OpTraits(float32, float32, temps=int32), tile_layout=(16, 16), tile_padding=(8, 8, 1, 1))


def edge_reference(image):
    padded = np.pad(image, 1)
    columns = padded[:-2] + padded[1:-1] + padded[2:]
    return np.minimum(np.abs(columns[:, 2:] - columns[:, :-2]) / 3, 255)


def main(image_shape=(2517, 1023)):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 8, 2048), np.float32)
    row, other = rng.standard_normal((2, 1, 2048), np.float32)
    image = rng.uniform(0, 1000, image_shape).astype(np.float32)
    for name, op, inputs, scalars, expected in [
        ("add", add, (x, y), (), x + y),
        ("sinh", sinh, (x,), (), np.sinh(x)),
        ("add_with_scalar", add_with_scalar, (x, y), (False,), 2 * x - y),
        ("tanh_grad", tanh_grad, (x, y), (), x * (1 - y * y)),
        ("reduce_sum", reduce_sum, (x,), (), x.sum(0, keepdims=True)),
        ("relu_with_reduce_sum", relu_with_reduce_sum, (x,), (), np.maximum((x + 1).sum(0, keepdims=True), 0)),
        ("broadcast_to", broadcast_to, (row,), (), np.broadcast_to(row, x.shape)),
        ("add_with_broadcast", add_with_broadcast, (row, y), (), row + y),
        ("addcmul", addcmul, (row, other, x), (4.0,), x + 4 * row * other),
        ("edge", edge, (image,), (), edge_reference(image)),
    ]:
        out = np.empty(expected.shape, np.float32)
        op(*inputs, out, *scalars)
        np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-3)
        print(f"{name:22}{' '.join(str(tensor.shape) for tensor in inputs)} -> {out.shape}: matches NumPy")


if __name__ == "__main__":
    main()
