"""Random kernels, run simulated, staged and optimized. `python -m tools.fuzz --help` starts a long run."""
