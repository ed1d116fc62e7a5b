"""The cube unit, through Matmul."""
