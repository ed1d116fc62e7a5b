"""The hardware: one table of a core, the chips that have such cores, and the host's queries about them."""
