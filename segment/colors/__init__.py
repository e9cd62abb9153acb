"""Colours as people write and name them, and the palettes of label images."""
