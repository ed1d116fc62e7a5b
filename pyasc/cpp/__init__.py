"""Ascend C written in C++, run on the simulator.

`load` builds a kernel with the system's compiler (`CXX`, or `g++` or `clang++` on the path, on Linux) against our own
`kernel_operator.h`. Each call that it makes goes to the Python instruction of the same name, so C++ runs at the
simulator's speed, and gets its faults, findings and timeline at C++ lines. It runs in child processes, as you.

`operator` does the same for an operator's folder. docs/cpp.md lists what the checker cannot see.

How it fits together:

    header, host_headers            write the generated part of our headers, from `cpp_api`; include/ has the rest
    recipes, build, executable      what to build, the steps, and their outcome. The steps use the next line
    compiler, preprocessor, dialect, launch_syntax, diagnostics, build_cache
    process, symbols, runtime.cpp   run the program, with a process for each block, and name its lines
    values, addresses, block, calls decode each call of a block, and make it in the simulator
    group_barrier                   the one class that the language has no twin for
    kinds, launch                   one launch, for `load` and for whole programs alike
    layouts, kernel                 `load`: Python's arguments as C++'s
    host_calls, program, host.cpp   the answers to host code's queries, and whole programs
    folders, operator_host          `operator`: where a folder's files are, and running its host code
    definitions, template_keys, operator_kernels, operators   its prototype, its kernels, and the `Operator`
"""

from .._lazy import attach as _attach

__getattr__, __dir__ = _attach(__name__, __file__)
