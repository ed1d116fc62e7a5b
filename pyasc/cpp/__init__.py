"""Ascend C written in C++, run on the simulator.

`load` builds a kernel with the system's compiler (`CXX`, or `g++` or `clang++` on the path, on Linux) against our own
`kernel_operator.h`. Each call that it makes goes to the Python instruction of the same name, so C++ runs at the
simulator's speed, and gets its faults, findings and timeline at C++ lines. It runs in child processes, as you.

What the checker cannot see:

- Scalar code is the CPU's. An integer that overflows is not noticed, and neither is a wrong access to an ordinary
  variable unless it crashes. `double`, and other things that the device's compiler refuses, are accepted.
- A value read from unwritten memory is reported where it is read, even if nothing uses it.
- The C library, but for `memcpy`, `memmove` and `memset`, cannot reach GM or UB through a pointer.
- A UB pointer made from a number needs `__ubuf__` in its cast, and is checked only against the whole of UB.

`half` and `bfloat16_t` are classes, so `c ? h : 0` needs a cast on one side.

How it fits together:

    declarations, records, header   the tables in api/ and the instruction records become C++ overloads
    compiler, dialect, build        preprocess, rewrite what is not standard C++, compile, link and cache
    process, runtime.cpp            run the program, with a process for each block, and name its lines
    values, addresses, block, calls decode each call of a block, and make it in the simulator
    kinds, launch                   one launch, for `load` and for whole programs alike
    layouts, kernel                 `load`: Python's arguments as C++'s
"""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
