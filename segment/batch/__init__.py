"""Many inputs in one run: finding them, workers, and the summary."""
