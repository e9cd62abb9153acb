"""From pixels to the samples that the engine clusters."""
