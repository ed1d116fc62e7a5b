"""The compiler: tracer, passes, code generation and cache."""
