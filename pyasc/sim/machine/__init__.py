"""Executes the statements of the IR over NumPy. Each module registers one family of them with `core.execute`."""
from . import copies, maps, reductions, scalars  # noqa: F401
