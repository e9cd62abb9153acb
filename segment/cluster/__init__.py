"""The k-means engine. It knows arrays, and nothing of colours or files."""
