"""Ascend C's names as C++ declares them. `cpp` writes its headers from this, and `export` its calls.

declarations   reads tables/, which have the exact types and overloads
records        adds what the language's own instruction records say, and finds Python's object for a name
spelling       dtypes and values as C++ text
"""
