"""Finds what a device gets wrong silently or only sometimes, by watching the machine."""
