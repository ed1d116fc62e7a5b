"""Kernels as Ascend C source, for `k.inspect("ascendc", ...)` and `pyasc export`.

recorder                   traces the kernel again, keeping calls, names and functions as `code`
parameters                 the entry's parameters and their structs
overloads, calls, values   a Python call as its C++ overload, with exact types; `objects` has the irregular ones
cleanup, jumps             drop what is dead, and turn jumps into break, continue and return
expressions, functions     write C++; `names` keeps the author's words harmless
source, project            one file, and a folder that replays launches
"""
