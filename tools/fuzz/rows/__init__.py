"""Random kernels shaped like real operators, with several rows in a tile."""
