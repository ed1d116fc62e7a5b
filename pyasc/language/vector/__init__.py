"""The basic instructions of the vector unit."""
