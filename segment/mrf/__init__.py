"""Markov random fields: mixtures of clusters, and mean-field inference in a Potts model."""
