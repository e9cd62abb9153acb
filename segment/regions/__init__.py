"""Connected regions: superpixels, merged on a region adjacency graph."""
