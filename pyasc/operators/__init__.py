"""Operators: a prototype, shape inference, a tiling function and kernels, called like a library function."""
