"""Clustering the rows of a table file, and comparing clusters with known classes."""
