"""Image filters, which know arrays and nothing of clusters."""
