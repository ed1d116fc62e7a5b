"""The simulator: a NumPy machine for the primitives, hazard checks and a timeline."""
