"""Clusters of pixels: fitting them, applying them, and the model file."""
