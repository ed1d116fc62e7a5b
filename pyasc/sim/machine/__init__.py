"""Executes the statements of the IR over NumPy. Each family of them is a module that `families` imports."""
