"""Clusters as distributions, on which neighbours vote: smoothing and texture."""
