"""Connected regions: superpixels from the Lloyd loop, merged into a hierarchy."""
