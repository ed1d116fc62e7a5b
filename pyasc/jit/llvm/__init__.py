"""Writing, compiling and loading LLVM modules. Nothing here knows about kernels."""
