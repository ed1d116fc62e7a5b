"""Local memory and data movement."""
