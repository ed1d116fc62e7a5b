"""A core's identity, and synchronisation within it and between cores."""
