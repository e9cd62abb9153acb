"""Races against other tools. Run `python -m benchmarks --help` from the project folder."""
