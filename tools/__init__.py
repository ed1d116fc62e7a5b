"""Scripts for people who work on pyasc. They are not installed."""
