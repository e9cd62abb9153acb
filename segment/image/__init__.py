"""From pixels to samples, and from clusters back to pictures and statistics."""
