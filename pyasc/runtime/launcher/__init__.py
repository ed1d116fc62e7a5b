"""The launcher: native code that binds arguments, queues launches and runs blocks on threads, without the GIL.

Users have no C compiler, so it is written with our LLVM builder, compiled once, and cached like a kernel. A warm
process imports none of that source. Nothing outside this package knows how CPython, NumPy or torch lay out their
objects: `probes` finds that out, and `structs` describes it.
"""
