"""The host functions of the high-level instructions, which are public as `pyasc.NAME`."""
