"""Transcendental functions of float32 lanes, as branch-free polynomials. docs/accuracy.md lists their errors.

Coefficients are minimax fits on the stated interval, lowest power first, each rounded before the next was fitted.
Every function keeps its bound whether or not `ops.fma` is fused.
"""
