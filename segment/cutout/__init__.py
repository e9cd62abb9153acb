"""Cutting one object out of a photo, from a box, points, strokes or no hint."""
