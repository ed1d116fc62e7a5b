"""Random kernels, run simulated, staged and fused. `python -m tools.fuzz --help` starts a long run."""
