"""From a call's Python arguments to a signature and words, and the patterns by which the launcher repeats that."""
