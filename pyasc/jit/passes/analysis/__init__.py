"""What the passes know, assume and guess about a program."""
