"""What a kernel may say. Each instruction is defined once, as primitives handed to the current builder."""
