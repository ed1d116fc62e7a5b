"""Launching: the kernel object, its arguments, streams and worker threads."""
