"""Graphs of operators, their model files, and single-operator models."""
