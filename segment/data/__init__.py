"""An image as the package holds it: values, grid, range, exclusion and chunks."""
