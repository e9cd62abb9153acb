"""An image as the package holds it: values, grid, range, excluded pixels and chunks."""
