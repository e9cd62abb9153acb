"""What users call: k-means on rows, on one image and on many, and regions."""
