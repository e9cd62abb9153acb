"""Learned features: a pretrained vision transformer, its weights, and its view of a photo."""
