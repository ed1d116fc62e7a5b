"""The high-level instructions."""
