"""Picking the starting centres."""
