"""The intermediate representation: dtypes, expressions and the few primitives."""
