"""The host side: operators, graphs and their files."""
